// medley_fuzz TARGET [libFuzzer's flags]: a short, seeded pass, or a long one under MEDLEY_FULL_TESTS.
// medley_fuzz TARGET FILE: repeats a finding.
#include <cstdlib>
#include <map>
#include <ranges>
#include <span>

#include "core/files.h"
#include "fuzz/target.h"
#include "medley/errors.h"

namespace medley::fuzz {
namespace {

std::map<std::string, const Target*>& targets() {
  static std::map<std::string, const Target*> all;
  return all;
}

const Target* chosen = nullptr;

// Starts afresh, so that a pass does not depend on those before it.
std::string seed_folder(const std::string& name) {
  const fs::path folder = "fuzz-corpus-" + name;
  fs::remove_all(folder);
  fs::create_directory(folder);
  int count = 0;
  for (const std::string& seed : chosen->seeds()) {
    chosen->parse(seed);
    OutputFile(folder / std::to_string(count++), OutputFile::Mode::kReplace).write(seed);
  }
  return folder;
}

std::vector<std::string> fuzzer_arguments(std::span<char*> given) {
  if (given.size() < 2 || !targets().contains(given[1])) {
    fmt::print(stderr, "usage: medley_fuzz {} [FLAG]... [FILE]...\n", fmt::join(std::views::keys(targets()), "|"));
    std::exit(2);
  }
  chosen = targets().at(given[1]);
  const char* full = std::getenv("MEDLEY_FULL_TESTS");
  std::vector<std::string> words{given[0],
                                 "-seed=1",
                                 "-max_len=8192",
                                 "-timeout=60",
                                 "-malloc_limit_mb=256",
                                 "-verbosity=0",
                                 "-print_funcs=0",
                                 full != nullptr && *full != 0 ? "-runs=300000" : "-runs=5000"};
  const std::span<char*> rest = given.subspan(2);
  if (std::ranges::all_of(rest, [](const char* word) { return *word == '-'; })) {
    words.push_back(seed_folder(given[1]));
  } else {
    words.back() = "-runs=1";
  }
  words.insert(words.end(), rest.begin(), rest.end());
  return words;
}

}  // namespace

Target::Target(const std::string& name, std::function<Seeds()> make_seeds, std::function<void(std::string_view)> reader)
    : seeds(std::move(make_seeds)), parse(std::move(reader)) {
  targets()[name] = this;
}

}  // namespace medley::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  static std::vector<std::string> words = medley::fuzz::fuzzer_arguments(std::span(*argv, *argc));
  static std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  *argc = static_cast<int>(words.size());
  *argv = pointers.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  try {
    medley::fuzz::chosen->parse({reinterpret_cast<const char*>(bytes), size});
  } catch (const medley::Error& error) {
    if (*error.what() == 0) throw;
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming)
