#include "storage/images/relay.hpp"

#include <atomic>
#include <future>
#include <mutex>

namespace hutch::images {

Result<Record> with_progress(const ImageProgress& progress,
                             const std::function<Result<Record>(const ImageProgress&)>& work) {
  std::mutex mutex;
  std::vector<std::string> steps;
  std::atomic<bool> interrupted = progress.interrupted && progress.interrupted();
  const ImageProgress relayed{[&](std::string_view step) {
                                const std::scoped_lock lock(mutex);
                                steps.emplace_back(step);
                              },
                              [&] { return interrupted.load(); }};
  std::future<Result<Record>> result;
  try {
    result = std::async(std::launch::async, [&] { return work(relayed); });
  } catch (const std::system_error& problem) {
    return sys::fail_errno("start a thread", {}, problem.code().value());
  }
  for (bool is_done = false; !is_done;) {
    is_done = result.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready;
    std::unique_lock lock(mutex);
    const std::vector<std::string> taken = std::exchange(steps, {});
    lock.unlock();
    for (const std::string& step : taken) {
      if (progress.on_step) progress.on_step(step);
    }
    if (!interrupted && progress.interrupted) interrupted = progress.interrupted();
  }
  return result.get();
}

}  // namespace hutch::images
