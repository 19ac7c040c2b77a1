# Each folder names every folder that it includes from, and may name only those above it here.

# What any program of ours needs. init uses nothing else.
hutch_folder(base/sys LIBRARIES Boost::headers)
hutch_folder(base/wire USES base/sys)
hutch_folder(base/tree USES base/sys)
hutch_folder(base/http USES base/sys LIBRARIES OpenSSL::SSL Boost::headers Threads::Threads)
hutch_folder(init USES base/sys base/wire)
hutch_folder(enter USES base/sys)

# Policies, the audit log and storage.
hutch_folder(policy/syscalls USES base/sys base/wire)
hutch_folder(policy/shell USES base/sys)
hutch_folder(policy USES base/sys policy/syscalls)
hutch_folder(audit USES base/sys LIBRARIES md)
hutch_folder(storage/archive USES base/sys base/tree LIBRARIES archive md ${HUTCH_DECOMPRESSORS})
hutch_folder(storage/disk USES base/sys base/tree)
hutch_folder(storage/images USES base/sys base/wire base/tree storage/archive
             LIBRARIES archive md ${HUTCH_DECOMPRESSORS})

# One running sandbox, and its proxy.
hutch_folder(isolation/cgroup USES base/sys)
hutch_folder(isolation/rootfs USES base/sys base/wire base/tree policy LIBRARIES md)
hutch_folder(isolation USES base/sys base/wire base/tree policy/syscalls policy/shell policy audit
             isolation/rootfs)
hutch_folder(isolation/namespaces USES base/sys base/wire base/tree policy/syscalls policy
             isolation/cgroup isolation/rootfs isolation)
hutch_folder(isolation/channel USES base/sys base/wire isolation)
hutch_folder(isolation/relay USES base/sys base/wire policy isolation/channel)
hutch_folder(isolation/agent USES base/sys base/wire policy isolation/cgroup isolation isolation/namespaces
             isolation/channel LIBRARIES Threads::Threads)
hutch_folder(isolation/vm USES base/sys base/wire base/tree policy storage/archive storage/images isolation
             isolation/namespaces isolation/channel)
hutch_folder(isolation/backends USES isolation isolation/namespaces isolation/vm)
hutch_folder(egress USES base/sys base/wire base/http policy LIBRARIES seccomp)

# Sessions: the public library.
hutch_folder(session USES base/sys base/wire base/tree policy/shell policy audit storage/archive
             storage/disk storage/images isolation/rootfs isolation isolation/backends LIBRARIES Threads::Threads)
hutch_folder(session/keeper USES isolation session)

# The one table of operations, with JSON forms and reports.
hutch_folder(service/json USES base/sys policy audit session)
hutch_folder(service/report USES base/sys policy/shell policy audit service/json)
hutch_folder(service/registry USES base/sys policy audit session)
hutch_folder(service/api USES base/sys policy storage/archive isolation session service/json service/report
             service/registry)

# Checking and setting up a host.
hutch_folder(host/probe USES base/sys)
hutch_folder(host USES base/sys base/wire base/tree policy/shell policy storage/disk storage/images
             isolation/cgroup isolation/rootfs isolation isolation/namespaces isolation/vm session service/report)

# Ways to turn a request into an operation.
hutch_folder(front/args USES base/sys policy service/json)
hutch_folder(front/mcp USES base/sys session service/api)
hutch_folder(front/cli USES base/sys policy audit isolation isolation/namespaces session service/json
             service/report host front/args front/mcp)
hutch_folder(front/rest USES base/sys base/http policy audit session service/json service/registry
             service/api host front/mcp)
hutch_folder(front/preview USES base/sys base/http policy audit session service/json service/registry service/api
             front/args front/rest)

hutch_folder(front/envd USES base/sys base/wire base/http service/json service/api front/rest LIBRARIES z)

hutch_folder(front/e2b USES base/sys base/http policy audit session service/json service/registry service/api
             front/args front/rest front/envd)

hutch_folder(front/serve USES base/sys policy audit service/registry front/args front/rest front/preview front/e2b)

hutch_program(hutch-init init STATIC)
hutch_program(hutch-enter enter STATIC)
hutch_program(hutch-relay isolation/relay STATIC)
hutch_program(hutch-agent isolation/agent STATIC)
hutch_program(hutch-keeper session/keeper PREFER_STATIC)
hutch_program(hutch-probe host/probe STATIC)
hutch_program(hutch front/cli PREFER_STATIC)
hutch_program(hutch-proxy egress)
hutch_program(hutch-serve front/serve)

file(GLOB tools CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/share/tools/*.toml)
hutch_embed(hutch_policy tools kTools ${tools})
hutch_embed(hutch_session shell kShell ${PROJECT_SOURCE_DIR}/share/shell.bash)
hutch_embed(hutch_report report_style kReportStyle ${PROJECT_SOURCE_DIR}/share/report.css)
hutch_embed(hutch_api scale_image kScaleImage ${PROJECT_SOURCE_DIR}/share/scale_image.py)

# Each of the interpreter's modules may import only those before it.
set(modules output channel imports rich plots magics e2b cells)
list(TRANSFORM modules REPLACE ".+" ${PROJECT_SOURCE_DIR}/share/interpreter/hutch_\\0.py)
hutch_embed(hutch_session interpreter kInterpreter ${modules})

# A wheel is staged in a temporary directory, where any user could later put a false helper.
set(prefix ${CMAKE_INSTALL_PREFIX})
if(SKBUILD)
  set(prefix /usr/local)
endif()
target_compile_definitions(hutch_sys PRIVATE HUTCH_INSTALLED_HELPERS="${prefix}/libexec/hutch")
target_compile_definitions(hutch_json PUBLIC HUTCH_VERSION="${PROJECT_VERSION}")
