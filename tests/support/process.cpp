#include "support/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace medley::test {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

Process::Process(const Scratch& folder, const std::vector<std::string>& arguments, const Launch& launch) {
  std::vector<std::string> words{bin_dir() / launch.program};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<std::string> environment = launch.environment;
  environment.push_back("HOME=" + (folder / "home").string());
  environment.push_back("XDG_DATA_DIRS=" + (folder / "home/system").string());
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(environment);
  const fs::path out = streams_.write("out", "");
  const fs::path err = streams_.write("err", "");
  const rlimit limit{static_cast<rlim_t>(launch.max_file_bytes), static_cast<rlim_t>(launch.max_file_bytes)};

  pid_ = fork();
  if (pid_ < 0) throw RunError("cannot start a process");
  if (pid_ > 0) return;
  if (launch.max_file_bytes > 0) setrlimit(RLIMIT_FSIZE, &limit);
  dup2(open(out.c_str(), O_WRONLY), STDOUT_FILENO);
  dup2(open(err.c_str(), O_WRONLY), STDERR_FILENO);
  if (chdir(folder.path().c_str()) == 0) execve(argv[0], argv.data(), envp.data());
  _exit(127);
}

Process::~Process() {
  signal(SIGKILL);
  reap(0);
}

bool Process::reap(int flags) {
  int status = 0;
  rusage usage{};
  if (!status_ && wait4(pid_, &status, flags, &usage) == pid_) {
    peak_bytes_ = usage.ru_maxrss * 1024;
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return status_.has_value();
}

bool Process::await(const std::function<bool()>& condition) {
  while (!condition()) {
    if (reap(WNOHANG)) return condition();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

bool Process::await_error_text(const std::string& text) {
  return await([&] { return read(streams_ / "err").find(text) != std::string::npos; });
}

void Process::signal(int number) {
  if (!reap(WNOHANG)) kill(pid_, number);
}

Outcome Process::finish() {
  reap(0);
  return {.status = status_.value(),
          .out = read(streams_ / "out"),
          .err = read(streams_ / "err"),
          .peak_bytes = peak_bytes_};
}

}  // namespace medley::test
