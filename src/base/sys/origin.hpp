#pragma once

#include <unistd.h>

#include <memory>

namespace hutch::sys {

/// The process that made an object. A forked child gets a copy of the object, but what the object
/// owns (a process, a cgroup, a directory or a thread) is still the parent's to end.
class Origin {
 public:
  [[nodiscard]] bool is_inherited() const { return process_ != getpid(); }

  /// As the deleter of a `Local`.
  template <class T>
  void operator()(T* object) const {
    if (!is_inherited()) delete object;
  }

 private:
  pid_t process_ = getpid();
};

/// A unique pointer whose object is destroyed only in the process that made it.
template <class T>
using Local = std::unique_ptr<T, Origin>;

template <class T, class... Arguments>
Local<T> make_local(Arguments&&... arguments) {
  return Local<T>(new T(std::forward<Arguments>(arguments)...));
}

}  // namespace hutch::sys
