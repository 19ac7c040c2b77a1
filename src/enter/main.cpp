// The first program of each command on an image. Init runs nothing that commands could have
// written, and reads none of their files, so this finds the user, the directory and the program.
// It has only the rights of any other command. Under the name `sudo` it stands in for that.
// With --watch it reports the changes in a directory, for E2B's API.

#include <unistd.h>

#include "base/sys/text.hpp"
#include "enter/become.hpp"
#include "enter/sudo.hpp"
#include "enter/watch.hpp"

int main(int argc, char** argv) {
  using namespace hutch;
  if (argc > 0 && sys::name_of(argv[0]) == "sudo") return enter::sudo({argv + 1, argv + argc});
  const std::vector<std::string_view> words(argv, argv + argc);
  if (argc == 5 && words[0] != "hutch-enter" && words[1] == "--watch")
    return enter::watch(argv[2], words[3] == "recursive", words[4] == "polled");
  if (argc < 5)
    return enter::complain("hutch", "hutch-enter is started by hutch, not by hand", 125);
  const char* directory = argv[2];
  const Result<sys::Account> account = enter::find_account(argv[1]);
  if (!account) return enter::complain("hutch", account.error().message, 126);
  // So that it can open /dev/stdout again. /dev/null is not the sandbox's to give.
  for (int stream = 0; stream < 3 && account->owner.uid != 0; ++stream)
    std::ignore = fchown(stream, account->owner.uid, account->owner.gid);
  // Docker too enters the directory as root.
  const Result<> ready =
      sys::check(chdir(directory), "start in the directory", directory).and_then([&] {
        return enter::become(*account);
      });
  if (!ready) return enter::complain("hutch", ready.error().message, 126);
  setenv("HOME", account->home.c_str(), 0);
  return enter::run("hutch", argv[3], {argv + 4, argv + argc});
}
