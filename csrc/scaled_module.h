// What module.cpp lends to the forward maps' part of diagcfm._native.
#pragma once

#include <pybind11/numpy.h>

#include <tuple>

#include "schedule.h"

namespace diagcfm {

using Floats = pybind11::array_t<float, pybind11::array::c_style>;
using MembersArgument = std::vector<std::vector<std::tuple<Floats, Floats, std::string, float>>>;
using ViewMembers = std::vector<NetworkSource> (*)(const MembersArgument&);
using RunUnlocked = void (*)(const std::function<void(Caller&)>&);

void bind_scaled(pybind11::module_& module, ViewMembers view_members, RunUnlocked run);

}  // namespace diagcfm
