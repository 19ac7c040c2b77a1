#include "base/http/hop.hpp"

#include "base/sys/text.hpp"

namespace hutch::http {

void prepare_for_next_hop(Head& head, bool chunked) {
  std::string named;
  for (const auto& [name, value] : head.fields) {
    if (sys::lower(name) == "connection") named += value + ",";
  }
  for (const std::string_view name : sys::split(named, ", \t")) {
    if (sys::lower(name) != "host") head.erase(name);
  }
  for (const char* name : {"connection", "proxy-connection", "proxy-authorization", "keep-alive",
                           "te", "trailer", "upgrade", "expect", "transfer-encoding", "alt-svc"}) {
    head.erase(name);
  }
  if (head.has_body || head.status == 0) head.erase("content-length");
  if (chunked) {
    head.fields.emplace_back("Transfer-Encoding", "chunked");
  } else if (head.length && head.count("content-length") == 0) {
    head.fields.emplace_back("Content-Length", std::to_string(*head.length));
  }
}

}  // namespace hutch::http
