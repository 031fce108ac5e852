#include "team.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "tests/check.h"

namespace diagcfm {
namespace {

const auto do_nothing = [](size_t) {};

// The pauses let the helpers fall asleep, so that waking them is tested too.
void each_part_runs_once() {
  for (int call = 0; call < 200; ++call) {
    Team team(4);
    std::vector<int> runs(team.size());
    for (int round = 0; round < 50; ++round)
      team.run(
          team.size(), [&](size_t part) { ++runs[part]; }, do_nothing);
    for (int count : runs) CHECK(count == 50);
    if (call % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void a_second_team_works_alone() {
  const Team first(3), second(3);
  CHECK(first.size() == 3 && second.size() == 1);
}

void a_waiting_caller_is_called_back() {
  std::atomic<bool> started{false}, called_back{false};
  const auto wait_for_each_other = [&](size_t part) {
    if (part == 1) started = true;
    while (!(part == 1 ? called_back : started)) std::this_thread::yield();
  };
  Team(2).run(2, wait_for_each_other, [&](size_t) { called_back = true; });
  CHECK(called_back);
}

}  // namespace

void test_team() {
  a_second_team_works_alone();
  a_waiting_caller_is_called_back();
  std::thread rival(each_part_runs_once);
  each_part_runs_once();
  rival.join();
}

}  // namespace diagcfm
