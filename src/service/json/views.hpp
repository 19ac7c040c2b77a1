#pragma once

#include "hutch/session.hpp"
#include "service/json/json.hpp"

/// The one JSON form of each result, which is the same in every interface.
namespace hutch::json {

// The results that are not types of the public library.

struct Files {
  std::span<const FileInfo> files;
};

struct Jobs {
  std::span<const JobState> jobs;
};

struct Sessions {
  std::span<const SessionInfo> sessions;
};

struct ImageList {
  std::span<const ImageInfo> images;
};

struct JobNumber {
  std::uint64_t job = 0;
};

/// A piece of a text file, or the size and type of an image.
struct Content {
  std::uint64_t size = 0;
  std::optional<std::string> text;
  std::optional<std::uint64_t> next_offset;
  std::optional<std::string> image_type;
  std::optional<std::uint64_t> next_line;
};

struct Picture {
  std::string type;
  std::string_view bytes;
};

/// A piece of a command's output, sent while the command runs.
struct Output {
  Stream stream = Stream::Stdout;
  std::string_view bytes;
};

/// A page of the audit log.
struct Records {
  Json records = Json::array();
};

struct Report {
  std::string problem;  ///< Empty if the log's chain is whole.
  std::vector<std::string> headlines;
  std::string html;
};

struct Token {
  std::string token;
  std::string id;  ///< What to revoke it by.
  std::optional<std::int64_t> expires;
};

/// An address that leads to a web server in a sandbox.
struct Preview {
  std::string url;
  std::string id;  ///< What to close it by.
  std::uint16_t port = 0;
  std::optional<std::int64_t> expires;
};

struct Health {
  bool ok = true;
};

Json view(const Error& error);
Json view(const Cell& cell);
Json view(const Blocked& blocked);
Json view(const FileInfo& file);
Json view(const SessionInfo& session);
Json view(const ImageInfo& image);
Json view(const Check& check);
Json view(const Policy& policy);
Json view(const Files& files);
Json view(const Jobs& jobs);
Json view(const Sessions& sessions);
Json view(const ImageList& images);
Json view(const JobNumber& number);
Json view(const Content& content);
Json view(const Picture& picture);
Json view(const Output& output);
Json view(const Records& records);
Json view(const Report& report);
Json view(const Token& token);
Json view(const Preview& preview);
Json view(const SessionStats& stats);
Json view(const Health& health);

/// With `exact`, output that is not UTF-8 is also given in base64.
Json view(const RunResult& result, bool exact = false);
Json view(const JobState& job, bool exact = false);

template <class T>
Json view(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(view(item));
  return list;
}

/// A session with its policy, its disk and its snapshots.
Result<Json> describe(const Session& session);

/// The JSON Schema of each form, by name. Each schema is whole, with no references.
const Json& schemas();

/// A time in the form "2031-04-09T14:03:27Z".
std::string timestamp(std::int64_t seconds);

}  // namespace hutch::json
