#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

namespace hutch::rest {

/// The calls that another request may cancel by name. It is thread-safe.
class Cancellations {
 private:
  using Flags = std::multimap<std::string, std::atomic<bool>>;

 public:
  /// Registers one call for as long as this object exists.
  class Call {
   public:
    Call(Cancellations& all, const std::string& name) : all_(all) {
      const std::scoped_lock lock(all_.mutex_);
      flag_ = all_.flags_.emplace(name, false);
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
      const std::scoped_lock lock(all_.mutex_);
      all_.flags_.erase(flag_);
    }

    [[nodiscard]] bool is_cancelled() const { return flag_->second; }

   private:
    Cancellations& all_;
    Flags::iterator flag_;
  };

  void cancel(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    for (auto [flag, end] = flags_.equal_range(name); flag != end; ++flag) flag->second = true;
  }

 private:
  std::mutex mutex_;
  Flags flags_;
};

}  // namespace hutch::rest
