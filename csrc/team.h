// Helper threads that join a caller for parts of a microsecond or longer.
#pragma once

#include <cstddef>

namespace diagcfm {

// A borrowed callable that takes a part's number. Unlike std::function it never allocates.
class Task {
 public:
  Task() = default;

  template <class Function>
  Task(const Function& function)
      : function_(&function),
        call_([](const void* f, size_t part) { (*static_cast<const Function*>(f))(part); }) {}

  void operator()(size_t part) const { call_(function_, part); }

 private:
  const void* function_ = nullptr;
  void (*call_)(const void*, size_t) = nullptr;
};

struct Pool;

// Borrows the process's helpers. While another caller has them the team is this thread alone, so that calls
// from several threads never wait for each other or oversubscribe the cores further.
class Team {
 public:
  explicit Team(size_t threads);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  size_t size() const { return size_; }

  // Runs task(part) for each part below `parts`, which is at most size(). Part 0 runs on this thread and part
  // i on helper i, whose cache then keeps that part's data; if the helper has not started by the time this
  // thread is free, this thread does the part. `while_waiting` is called during long waits. Neither may
  // throw.
  void run(size_t parts, Task task, Task while_waiting);

 private:
  Pool* pool_ = nullptr;
  size_t size_ = 1;
};

}  // namespace diagcfm
