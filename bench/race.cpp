// Times contestants in turn, in a shuffled order each round, so that noise falls on all alike.
//
//   race ROUNDS QUIET :: CONTESTANT... [:: CONTESTANT...]...
//
// Each start follows QUIET milliseconds of sleep, as real calls do.
// A contestant is a program and its arguments. With "@temporary" or "@kept" first, it runs in a
// sandbox that is already up. Each line of output is one contestant's times in microseconds.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <numeric>
#include <random>
#include <thread>

#include "base/sys/clock.hpp"
#include "base/sys/text.hpp"
#include "hutch/session.hpp"

namespace {

using namespace hutch;

std::function<bool()> contestant(std::vector<std::string> argv) {
  if (argv[0].starts_with('@')) {
    const Host host = Host::from_environment().value();
    const Session session =
        (argv[0] == "@kept" ? Session::open_or_create(host, "race") : Session::temporary(host))
            .value();
    argv.erase(argv.begin());
    return [session = session, argv]() mutable {
      return session.run({.argv = argv}).value().exit_code == 0;
    };
  }
  return [argv] {
    pid_t pid = 0;
    int status = -1;
    const std::vector<char*> words = sys::c_strings(argv);
    return posix_spawn(&pid, words[0], nullptr, nullptr, words.data(), environ) == 0 &&
           waitpid(pid, &status, 0) > 0 && status == 0;
  };
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::vector<std::string>> commands;
  for (const std::string_view word : std::span(argv, argc).subspan(3)) {
    if (word == "::") {
      commands.emplace_back();
    } else {
      commands.back().emplace_back(word);
    }
  }
  std::vector<std::function<bool()>> contestants;
  std::ranges::transform(commands, std::back_inserter(contestants), contestant);
  std::vector<std::string> times(commands.size());
  std::vector<std::size_t> order(commands.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 chance(1);
  const std::chrono::milliseconds quiet(std::stoi(argv[2]));
  constexpr int kWarmUp = 3;
  for (int round = -kWarmUp; round < std::stoi(argv[1]); ++round) {
    std::ranges::shuffle(order, chance);
    for (const std::size_t index : order) {
      std::this_thread::sleep_for(quiet);
      const sys::Instant started = sys::Clock::now();
      if (!contestants[index]()) return std::cerr << commands[index][0] << " failed\n", 1;
      if (round >= 0) times[index] += std::to_string(sys::since(started).count()) + " ";
    }
  }
  std::cout << sys::join(times, "\n") << "\n";
}
