#pragma once

#include <map>
#include <memory>
#include <span>

#include "hutch/host.hpp"
#include "hutch/image.hpp"
#include "hutch/process.hpp"

namespace hutch {

/// Fills the start of a buffer and says how much; 0 is the end.
using Source = std::function<Result<std::size_t>(std::span<char>)>;
using Sink = std::function<Result<>(std::string_view)>;

/// What these are given has to outlive them. A descriptor's file is copied inside the kernel.
Source source_of(std::string_view bytes);
Source source_of(int fd);
Sink sink_of(int fd);

/// A file's extended attributes in the "user." namespace, by their names without that prefix.
using FileAttributes = std::map<std::string, std::string>;

struct FileInfo {
  enum class Type { File, Directory, Symlink, Other };

  /// All but `path`, `owner` and `group` describe the file that a symlink leads to.
  struct Details {
    std::string path;  ///< Absolute.
    std::string owner;
    std::string group;
    std::string real_path;  ///< It is empty unless this is a symlink that leads somewhere.
    Type real_type = Type::Other;
    std::uint32_t real_mode = 0;
    FileAttributes attributes;
  };

  std::string name;
  Type type = Type::File;
  std::uint64_t size = 0;
  std::uint32_t mode = 0;
  std::int64_t modified = 0;  ///< Seconds since 1970.
  std::uint32_t uid = 0;      ///< As the sandbox sees it.
  std::uint32_t gid = 0;
  std::string target;              ///< What a symlink says.
  std::optional<Details> details;  ///< Only `examine_files` gives these.
};

/// A job's output from some offsets on. Only the last `limits.output` bytes of a stream are kept.
struct JobState {
  std::uint64_t id = 0;
  std::string command;
  std::string out;
  std::string err;
  std::uint64_t out_end = 0;  ///< The offsets to ask from next.
  std::uint64_t err_end = 0;
  std::optional<RunResult> result;  ///< Once it has ended. Its own `out` and `err` are empty.
  std::int32_t pid = 0;             ///< Of its main process, as the sandbox sees it.

  /// Set once its main process has ended, if it left others running.
  std::optional<int> main_exit_code;
  std::string note;  ///< See `Command::note`.
};

struct JobQuery {
  std::uint64_t out_from = 0;
  std::uint64_t err_from = 0;
  std::chrono::milliseconds patience{0};  ///< How long to wait for new output or the end.
  bool until_end = false;                 ///< New output does not end the wait.

  /// A reader that names itself loses no output, because the job waits when it is far ahead. The
  /// end of the main process ends its wait too. It is forgotten after a minute away, or when it
  /// asks from past the end of both streams.
  std::string reader;
};

/// A rich representation that is not a PNG image, such as HTML or a plotly figure.
struct Display {
  std::string type;     ///< A media type.
  std::string content;  ///< Text, or base64 for a binary type.
};

struct CellOptions {
  /// A named context is shared by every process that uses a kept session. Without a name, the
  /// interpreter lasts as long as the `Session` object.
  std::string context;
  std::optional<std::chrono::milliseconds> timeout;

  /// A cell takes these up if they differ from those of the context's last cell.
  Environment environment;
  std::string cwd;
  bool list_changes = false;

  /// Gets what the cell prints as it comes, on the calling thread.
  std::function<void(Stream, std::string_view)> on_output;
  std::function<bool()> interrupted;  ///< It is asked every 50 ms.

  /// How long a named context keeps the sandbox up after the last `Session` on it has gone.
  std::chrono::milliseconds linger = std::chrono::minutes(15);
};

/// What a piece of Python did. All of it comes from the sandbox, so trust none of it.
struct Cell {
  std::string text;   ///< What it printed, then the value of its last expression.
  std::string value;  ///< That value's repr alone.
  std::optional<std::string> error;
  std::vector<std::string> images;  ///< PNG.
  std::vector<std::string> tables;  ///< JSON: {"columns", "index", "data"}.
  std::vector<Blocked> blocked;
  bool truncated = false;
  bool timed_out = false;
  bool state_lost = false;  ///< Earlier variables went, before this cell or during it.
  std::vector<Display> displays;
  std::vector<std::string> figures;  ///< Where the sandbox has a copy of each of `images`.
  std::optional<std::vector<Change>> changes;
  std::vector<std::string> hints;
};

std::string render(const Cell& cell, std::size_t budget = 8000);

/// A program's own notes on a session. They change nothing about its sandbox.
using Labels = std::map<std::string, std::string>;

enum class SessionState { Stopped, Running, Paused };

struct SessionInfo {
  std::string id;
  std::int64_t created = 0;  ///< Seconds since 1970.
  std::int64_t last_used = 0;
  bool running = false;  ///< It is true of a paused session too.
  bool paused = false;
  Labels labels;
};

/// What a session uses now. A stopped one uses only disk.
struct SessionStats {
  std::string id;
  SessionState state = SessionState::Stopped;
  std::uint64_t memory = 0;          ///< In bytes.
  std::chrono::milliseconds cpu{0};  ///< Since the sandbox started.
  std::uint64_t processes = 0;
  std::uint64_t disk = 0;  ///< In bytes.
};

struct DiskUse {
  std::string enforcement;  ///< none, project_quota, loop_image, prepared or watchdog.
  std::uint64_t bytes = 0;
  std::uint64_t files = 0;
};

/// Files, and the sandbox that runs on them. The sandbox starts when it is first needed, and stops
/// when the last `Session` on it, in any process, has gone. Copies share one; all is thread-safe.
///
/// A path is as the sandbox sees it, and a relative one starts at /workspace, or at an image's
/// working directory. "~" is the home directory.
class Session {
 public:
  /// Gone when the last copy is. `workspace`, if given, is a directory of yours to work in.
  static Result<Session> temporary(const Host& host, const Policy& policy = {},
                                   const std::filesystem::path& workspace = {});

  /// A temporary session for one command. It keeps no audit log, and saves no truncated output.
  static Result<Session> single_use(const Host& host, const Policy& policy = {},
                                    const std::filesystem::path& workspace = {});

  static Result<Session> create(const Host& host, const std::string& id, const Policy& policy = {});
  static Result<Session> open(const Host& host, const std::string& id);

  /// `PolicyConflict` if it exists with a policy other than the one given.
  static Result<Session> open_or_create(const Host& host, const std::string& id,
                                        const std::optional<Policy>& policy = {});

  /// The same for a kept session that works in a directory of yours. `PolicyConflict` if it exists
  /// with another workspace.
  static Result<Session> in_directory(const Host& host, const std::string& id,
                                      const std::filesystem::path& workspace,
                                      const std::optional<Policy>& policy = {});

  static Result<Session> import_from(const Host& host, const std::string& id, int archive,
                                     const Policy& policy = {});
  static Result<std::vector<SessionInfo>> list(const Host& host);
  static Result<> remove(const Host& host, const std::string& id);

  /// Clears what crashes left, and deletes the stopped sessions unused for `idle`. Gives their IDs.
  /// It also frees the layers that no image uses.
  static Result<std::vector<std::string>> collect(const Host& host,
                                                  std::optional<std::chrono::milliseconds> idle);

  /// Empty for a temporary one.
  [[nodiscard]] const std::string& id() const;
  [[nodiscard]] Result<SessionInfo> info() const;
  [[nodiscard]] Result<DiskUse> disk_use() const;
  [[nodiscard]] Result<Policy> policy() const;

  /// It neither starts the sandbox nor wakes it.
  [[nodiscard]] Result<SessionStats> stats() const;

  /// Replaces all of the labels.
  Result<> set_labels(const Labels& labels);

  /// The directory of yours that it works in. It is empty if the workspace is the session's own.
  [[nodiscard]] std::filesystem::path own_workspace() const;

  /// Where commands start: /workspace, an image's working directory or, under the coding profile,
  /// the path of your directory.
  [[nodiscard]] Result<std::string> start_directory() const;

  /// The keys in `toml` replace the policy's, if each is narrower.
  Result<> tighten(std::string_view toml);

  /// Replaces the policy, wider or narrower. It is for the operator: never let a model reach it.
  Result<> set_policy(const Policy& policy);

  /// Keeps the sandbox up until `stop`, even with no `Session` on it.
  Result<> start();

  /// Ends its processes, for everyone. The next command starts it again.
  Result<> stop();

  /// Freezes its processes, which keep their memory and use no CPU. Any use of the sandbox resumes
  /// it.
  Result<> pause();
  Result<> resume();

  Result<RunResult> run(Command command);
  Result<Process> spawn(Command command);

  /// Runs code in a Python that lasts as long as this object. `interrupted` is asked every 50 ms.
  Result<Cell> python(std::string_view code, std::optional<std::chrono::milliseconds> timeout = {},
                      const std::function<bool()>& interrupted = {});
  Result<Cell> run_cell(std::string_view code, const CellOptions& options);

  /// Ends an interpreter, even in mid-cell. The next cell starts a new one.
  Result<> restart_python(const std::string& context = {});

  Result<std::uint64_t> start_job(Command command);
  Result<std::vector<JobState>> jobs();
  Result<JobState> read_job(std::uint64_t job, const JobQuery& query = {});
  Result<> write_job(std::uint64_t job, std::string_view input, bool close = false);
  Result<> signal_job(std::uint64_t job, int signal);
  Result<> resize_job(std::uint64_t job, TerminalSize size);

  /// Read-only at /workspace/uploads/NAME.
  Result<> upload(const std::string& name, const Source& source, bool executable = false);
  Result<> remove_upload(const std::string& name);

  Result<> read_file(const std::string& path, const Sink& sink);

  /// Makes missing directories. If it fails, the file is as it was.
  Result<> write_file(const std::string& path, const Source& source);

  /// The same, and makes it executable.
  Result<> write_program(const std::string& path, const Source& source);

  /// The same as `write_file`, and the file has these attributes.
  Result<> write_file_with(const std::string& path, const Source& source,
                           const FileAttributes& attributes);
  Result<std::vector<FileInfo>> list_files(const std::string& path = ".");

  /// Everything beneath a directory. Each name is a path from there, and no symlink is followed.
  Result<std::vector<FileInfo>> list_tree(const std::string& path = ".");
  Result<FileInfo> stat_file(const std::string& path);

  /// With their details, the files down to `depth` levels beneath a directory, each before what is
  /// in it. A `depth` of 0 gives the file at `path` alone.
  Result<std::vector<FileInfo>> examine_files(const std::string& path, std::uint32_t depth);

  /// Makes missing parents too. It succeeds if the directory is already there.
  Result<> make_directory(const std::string& path);

  /// Replaces a file at `to`, and makes missing parents.
  Result<> rename_file(const std::string& from, const std::string& to);

  /// A directory goes with all that is in it.
  Result<> remove_file(const std::string& path);

  /// A folder travels as an ordinary tar of what is in it, or is a directory of the host's. It
  /// keeps its files with their times and execute bits, its directories and its symlinks.
  ///
  /// An upload appears whole, in place of any of its name.
  Result<> upload_folder(const std::string& name, const Source& tar);
  Result<> upload_folder(const std::string& name, const std::filesystem::path& folder);

  /// Adds to the directory `path`, which is made if need be. Each file is replaced whole.
  Result<> write_folder(const std::string& path, const Source& tar);
  Result<> write_folder(const std::string& path, const std::filesystem::path& folder);

  /// The tar's symlinks were written by commands, so unpack it with care.
  Result<> read_folder(const std::string& path, const Sink& tar);

  /// Adds to the host's `folder`, which is made if need be. It leaves out the symlinks that could
  /// lead out of the folder, and gives their paths.
  Result<std::vector<std::string>> download_folder(const std::string& path,
                                                   const std::filesystem::path& folder);

  /// Replaces a snapshot of the same name.
  Result<> snapshot(const std::string& name);
  [[nodiscard]] Result<std::vector<std::string>> snapshots() const;
  Result<> remove_snapshot(const std::string& name);

  /// All or nothing. It stops the sandbox, and leaves the policy and the audit log alone.
  Result<> restore(const std::string& name);

  /// A new session with the same policy and files, but none of the processes.
  Result<Session> fork(const std::string& id);

  /// With an empty `id` the fork is temporary. With a `snapshot`, it has that one's files.
  Result<Session> fork_from(const std::string& snapshot, const std::string& id = {});

  /// Makes a template from the files as they are now: those of the workspace, the home directory
  /// and the uploads, and all that has changed in the image, if there is one.
  Result<ImageInfo> commit(const std::string& name);
  Result<> export_to(int archive);

  /// A TCP connection to a server on the sandbox's loopback, for you to close.
  Result<int> connect(std::uint16_t port);

  /// Adds something that your own code refused to the audit log, so that one report covers every
  /// layer. `layer` is your name for the check, such as "path check".
  Result<> record_denial(const std::string& layer, const std::string& action,
                         const std::string& target, const std::string& hint = {});

  /// The directory of audit.jsonl.
  [[nodiscard]] std::filesystem::path directory() const;

  class State;

 private:
  explicit Session(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace hutch
