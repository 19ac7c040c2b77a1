#pragma once

#include <cerrno>

#include "front/cli/verb.hpp"
#include "service/report/reader.hpp"

namespace hutch::cli {

using SessionAction = std::function<Result<int>(Session&, Context&)>;

/// A verb whose first argument is a session that exists. Add its other arguments, then call `does`.
class SessionVerb {
 public:
  explicit SessionVerb(Parser parser) : parser_(parser), id_(parser.make<std::string>()) {
    parser_.required("ID", id_, "The session");
  }

  Parser* operator->() { return &parser_; }

  void does(SessionAction action) {
    parser_.does([&id = id_, action = std::move(action)](Context& context) -> Result<int> {
      Session session = TRY(Session::open(context.host, id));
      Result<int> status = action(session, context);
      if (status || status.error().system_error != ENOENT) return status;
      return report::unless_deleted(session, std::move(status));
    });
  }

 private:
  Parser parser_;
  std::string& id_;
};

/// For a verb that has nothing to say when it has worked.
inline Result<int> done(const Context& context, const Result<>& result) {
  TRY(result);
  return context.report({{"ok", true}}, {});
}

}  // namespace hutch::cli
