#include "host/step.hpp"

#include "base/sys/child.hpp"
#include "base/sys/dir.hpp"
#include "base/sys/text.hpp"

namespace hutch::host {

Step write_and_run(const std::string& why, const std::string& path, const std::string& content,
                   const std::vector<std::string>& tool) {
  std::string description = why + "\nWrite " + path + ":\n";
  for (const std::string_view line : sys::split(content, "\n"))
    description.append("    ").append(line) += '\n';
  return {
      description + "Run: " + sys::join(tool, " "), [=]() -> Result<> {
        TRY(sys::run_tool({"mkdir", "-p", sys::parent_of(path)}));
        TRY(TRY(sys::Dir::open(sys::parent_of(path))).replace_file(sys::name_of(path), content));
        TRY(sys::check(chmod(path.c_str(), 0644), "set the mode of", path));
        TRY(sys::run_tool(tool));
        return {};
      }};
}

}  // namespace hutch::host
