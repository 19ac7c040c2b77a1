#pragma once

#include "hutch/session.hpp"
#include "service/json/json.hpp"

/// The one JSON form of each public type, the same in every interface.
namespace hutch::json {

Json view(const Error& error);
Json view(const Blocked& blocked);
Json view(const RunResult& result);
Json view(const Cell& cell);
Json view(const JobState& job);
Json view(const FileInfo& file);
Json view(const SessionInfo& session);
Json view(const Check& check);
Json view(const Policy& policy);

template <class T>
Json view(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(view(item));
  return list;
}

/// With its policy, its disk and its snapshots.
Result<Json> describe(const Session& session);

/// "2031-04-09T14:03:27Z"
std::string timestamp(std::int64_t seconds);

}  // namespace hutch::json
