// Loads made-up data of each kind at one size and at ten times that, and prints the CPU time and the peak memory.
// Each load is a process of its own, and includes the split, the survey and the fit. Times are the median of three.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <functional>

#include "core/files.h"
#include "data/fitting/fitting.h"
#include "data/options.h"
#include "data/scenario/scenario_options.h"
#include "data/sources/source.h"
#include "data/split/partition.h"
#include "formats/images/jpeg.h"
#include "medley/errors.h"
#include "medley/random.h"

namespace medley {
namespace {

void write_table(const fs::path& folder, int64_t rows, Stream& stream) {
  OutputFile file(folder / "a.csv", OutputFile::Mode::kReplace);
  for (int64_t row = 0; row < rows; ++row) {
    std::string line;
    for (int i = 0; i < 16; ++i) line += fmt::format("{:.4f},", stream.normal());
    file.write(fmt::format("{}k{},k{},{}\n", line, stream.below(5), stream.below(9), row % 4));
  }
}

void write_text(const fs::path& folder, int64_t rows, Stream& stream) {
  OutputFile file(folder / "a.csv", OutputFile::Mode::kReplace);
  for (int64_t row = 0; row < rows; ++row) {
    std::string line;
    for (int i = 0; i < 40; ++i) line += fmt::format("w{} ", stream.below(1 + stream.below(20'000)));
    file.write(fmt::format("{},{}\n", line, row % 4));
  }
}

void write_windows(const fs::path& folder, int64_t rows, Stream& stream) {
  for (const auto& [name, sides, count] : {std::tuple("x.npy", "6, 128", 6 * 128), {"y.npy", "", 1}}) {
    const std::string header =
        fmt::format("{{'descr': '|i1', 'fortran_order': False, 'shape': ({}, {})}}\n", rows, sides);
    std::string bytes = std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
    for (int64_t i = 0; i < rows * count; ++i) bytes += static_cast<char>(stream.below(count == 1 ? 4 : 100));
    OutputFile(folder / name, OutputFile::Mode::kReplace).write(bytes);
  }
}

void write_images(const fs::path& folder, int64_t count, Stream& stream) {
  Image image(3, 64, 64);
  for (float& value : image.values) value = static_cast<float>(stream.below(60));
  const std::string bytes = encode_jpeg(image, 80);
  for (int64_t i = 0; i < count; ++i) {
    fs::create_directory(folder / std::to_string(i % 4));
    OutputFile(folder / fmt::format("{}/{}.jpg", i % 4, i), OutputFile::Mode::kReplace).write(bytes);
  }
}

void load(const fs::path& folder, const std::string& setting) {
  std::vector<Declaration> declared;
  for (const Declarations& some : {options::of_data(), options::of_scenario()}) {
    for (const Declaration* option : some) declared.push_back(*option);
  }
  Config config(declared);
  for (const std::string& each : Names{"data.path=" + folder.string(), "split.clients=1", setting}) config.assign(each);
  Corpus corpus = load_configured_data(config);
  const Split split = partition(corpus, config, 1, 10, corpus.warnings);
  fitted(corpus, split, survey(corpus, split.shares[0], config), config);
}

struct Cost {
  double seconds;
  double mebibytes;
};

Cost in_a_process(const std::function<void()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    work();
    std::_Exit(0);
  }
  int status = 0;
  rusage usage{};
  if (::wait4(child, &status, 0, &usage) < 0 || status != 0) std::exit(1);
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
  };
  return {seconds(usage.ru_utime) + seconds(usage.ru_stime), static_cast<double>(usage.ru_maxrss) / 1024};
}

struct Case {
  const char* name;
  void (*write)(const fs::path&, int64_t, Stream&);
  int64_t samples;
  const char* setting = "data.cache=never";
  bool warm = false;
};

Cost cost_of(const Case& each, int64_t samples, const fs::path& scratch) {
  const fs::path folder = scratch / "data";
  fs::create_directories(folder);
  Stream stream(1, 0, 0, each.name);
  in_a_process([&] { each.write(folder, samples, stream); });
  if (each.warm) in_a_process([&] { load(folder, each.setting); });
  std::array<Cost, 3> costs{};
  for (Cost& cost : costs) {
    if (!each.warm) fs::remove_all(scratch / "cache");
    cost = in_a_process([&] { load(folder, each.setting); });
  }
  fs::remove_all(scratch);
  std::ranges::sort(costs, {}, &Cost::seconds);
  return costs[1];
}

}  // namespace
}  // namespace medley

int main() {
  using namespace medley;
  const fs::path scratch = fs::temp_directory_path() / fmt::format("medley-loading-{}", ::getpid());
  ::setenv("MEDLEY_CACHE", (scratch / "cache").c_str(), 1);
  fmt::print("| Data | Samples | CPU seconds | Ratio | Peak MiB | Ratio |\n|---|---|---|---|---|---|\n");
  for (const Case& each :
       {Case{"CSV, 19 columns", write_table, 50'000}, Case{"CSV, 40 words", write_text, 20'000},
        Case{"npy, 6×128 windows", write_windows, 10'000}, Case{"JPEG, 64×64, in memory", write_images, 2000},
        Case{"JPEG, into the cache", write_images, 2000, "data.cache=always"},
        Case{"JPEG, from the cache", write_images, 2000, "data.cache=always", true}}) {
    const Cost small = cost_of(each, each.samples, scratch);
    const Cost large = cost_of(each, 10 * each.samples, scratch);
    fmt::print("| {} | {} → {} | {:.2f} → {:.2f} | {:.1f} | {:.0f} → {:.0f} | {:.1f} |\n", each.name,
               fmt::group_digits(each.samples), fmt::group_digits(10 * each.samples), small.seconds, large.seconds,
               large.seconds / small.seconds, small.mebibytes, large.mebibytes, large.mebibytes / small.mebibytes);
  }
}
