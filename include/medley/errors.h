// What medley throws. Each message is written for the user, and names the cause.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <utility>

namespace medley {

/// The base of medley's errors. The message is written for the user: who, what was expected, and what came.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Bad usage, config or input: exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The work began and could not go on: exit status 1.
class RunError : public Error {
 public:
  using Error::Error;
};

/// The numbers are no longer finite, so going on with the same settings would be of no use.
class Diverged : public RunError {
 public:
  using RunError::RunError;
};

/// The user asked us to stop: exit status 130.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

}  // namespace medley
