#pragma once

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "base/sys/dir.hpp"
#include "support/results.hpp"

namespace hutch::test {

/// A fresh directory that lasts as long as this object.
class Scratch {
 public:
  Scratch() : path_(std::filesystem::temp_directory_path() / "hutch-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
    dir_ = must(sys::Dir::open(path_));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const sys::Dir& dir() const { return dir_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
  sys::Dir dir_;
};

}  // namespace hutch::test
