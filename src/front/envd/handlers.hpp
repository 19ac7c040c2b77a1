#pragma once

#include "front/envd/call.hpp"

/// Each takes a request's first message. One that gives JSON gives its only response.
namespace hutch::envd {

Handled<> start_process(Call& call, const Json& message);
Handled<> connect_to_process(Call& call, const Json& message);
Handled<Json> list_processes(Call& call, const Json& message);
Handled<Json> resize_terminal(Call& call, const Json& message);
Handled<Json> send_input(Call& call, const Json& message);
Handled<> stream_input(Call& call, const Json& message);
Handled<Json> close_stdin(Call& call, const Json& message);
Handled<Json> send_signal(Call& call, const Json& message);

Handled<Json> stat_path(Call& call, const Json& message);
Handled<Json> list_directory(Call& call, const Json& message);
Handled<Json> make_directory(Call& call, const Json& message);
Handled<Json> move_path(Call& call, const Json& message);
Handled<Json> remove_path(Call& call, const Json& message);

Handled<> watch_directory(Call& call, const Json& message);
Handled<Json> create_watcher(Call& call, const Json& message);
Handled<Json> get_watcher_events(Call& call, const Json& message);
Handled<Json> remove_watcher(Call& call, const Json& message);

Handled<> download(Call& call);
Handled<> upload(Call& call);

/// The EntryInfo of a file. `path` has been through `Call::locate`.
Handled<Json> entry_at(const Call& call, const std::string& path);

/// A file's metadata is in the extended attributes that start with "user." and then this.
inline constexpr std::string_view kMetadataPrefix = "e2b.";

}  // namespace hutch::envd
