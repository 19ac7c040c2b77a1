#include "isolation/vm/distrust.hpp"

#include "base/sys/text.hpp"

namespace hutch::isolation::vm {
namespace {

/// These are far above any real figure, and far below those whose sums would overflow.
constexpr std::uint64_t kMostCounted = std::uint64_t{1} << 48;
constexpr std::chrono::microseconds kLongest{kMostCounted};

template <class Enumeration>
bool is_up_to(Enumeration value, Enumeration last) {
  return static_cast<unsigned>(value) <= static_cast<unsigned>(last);
}

bool is_length_of_time(std::chrono::microseconds time) {
  return time.count() >= 0 && time <= kLongest;
}

bool is_plausible(const wire::Observation& seen) {
  return is_up_to(seen.kind, wire::Observation::Kind::FileSize) &&
         seen.target.size() <= wire::kMaxTarget && seen.count <= kMostCounted &&
         is_length_of_time(seen.at);
}

bool has_known_types(const FileInfo& file) {
  return is_up_to(file.type, FileInfo::Type::Other) && file.mode <= 07777 &&
         file.size <= INT64_MAX &&
         (!file.details || is_up_to(file.details->real_type, FileInfo::Type::Other));
}

/// A folder is copied by these names, so none may lead out of its directory.
bool has_plain_name(const FileInfo& file) {
  const std::string& name = file.name;
  return !name.empty() && name != "." && name != ".." && name.size() <= NAME_MAX &&
         name.find_first_of({"/\0", 2}) == std::string::npos;
}

}  // namespace

bool is_well_formed(const Progress& progress) {
  constexpr std::size_t kKinds = static_cast<std::size_t>(wire::Observation::Kind::FileSize) + 1;
  const wire::Report& report = progress.report;
  return is_up_to(report.state, wire::Report::State::NotStarted) &&
         is_up_to(report.failed_step, wire::Report::Step::Execute) &&
         is_length_of_time(report.cpu) &&
         std::max({report.peak_memory, report.unlisted, progress.oom_kills,
                   progress.refused_forks}) <= kMostCounted &&
         report.observations.size() <= kKinds * wire::kMaxObservationsOfAKind &&
         std::ranges::all_of(report.observations, is_plausible);
}

bool is_well_formed(const FileAnswer& answer, FileCall::Kind call) {
  const std::vector<FileInfo>& files = answer.files;
  if (!std::ranges::all_of(files, has_known_types) || answer.text.size() > PATH_MAX) return false;
  if (call == FileCall::Kind::List) {
    // A name that came twice could be a symlink, and also a directory with files beneath it.
    return std::ranges::all_of(files, has_plain_name) &&
           std::ranges::adjacent_find(files, std::greater_equal(), &FileInfo::name) == files.end();
  }
  if (call == FileCall::Kind::Examine)
    return std::ranges::all_of(files,
                               [](const FileInfo& file) { return file.details.has_value(); });
  return files.size() == (call == FileCall::Kind::Stat ? 1 : 0);
}

Error made_safe(const Error& error) {
  using enum ErrorCode;
  constexpr std::size_t kLongestText = 2 * PATH_MAX;
  // The other codes would have callers believe things about the session or the host.
  constexpr std::array kOfAGuest{InvalidArgument, SessionBusy, NotFound,   PermissionDenied,
                                 NoSpace,         TooLarge,    SystemError};
  const auto tame = [](std::string_view text) {
    return sys::printable(text.substr(0, kLongestText));
  };
  const bool is_of_host = sys::contains(std::array{ESHUTDOWN, EMFILE, ENFILE}, error.system_error);
  return {sys::contains(kOfAGuest, error.code) ? error.code : SandboxFailed, tame(error.message),
          tame(error.hint), is_of_host ? 0 : error.system_error};
}

}  // namespace hutch::isolation::vm
