#include "data/download/catalogue.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "core/files.h"
#include "core/text.h"
#include "medley/errors.h"

namespace medley {
namespace {

std::string environment(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : fallback;
}

bool holds(const fs::path& folder, const KnownData& data) {
  const auto has = [&](const fs::path& name) {
    std::error_code unreadable;
    return fs::exists(folder / name, unreadable);
  };
  return std::ranges::any_of(data.unpacked, has) || std::ranges::all_of(data.files, [&](const KnownData::File& file) {
           return has(file.name) || has(fs::path(file.name).stem());
         });
}

}  // namespace

// The MNIST and Fashion-MNIST entries are those of torchvision 0.25. The CIFAR ones are from the data's own page.
// Tiny-ImageNet has no published checksum; this is the one on which its public loaders agree.
const std::vector<KnownData>& catalogue() {
  static const std::vector<KnownData> entries{
      {.name = "mnist",
       .mirrors = {"https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"},
       .files = {{"train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"},
                 {"train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"},
                 {"t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"},
                 {"t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"}}},
      {.name = "fashion-mnist",
       .mirrors = {"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
                   "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"},
       .files = {{"train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"},
                 {"train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"},
                 {"t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"},
                 {"t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"}}},
      {.name = "cifar10",
       .mirrors = {"https://www.cs.toronto.edu/~kriz/"},
       .files = {{"cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"}},
       .unpacked = {"cifar-10-batches-bin", "test_batch.bin"}},
      {.name = "cifar100",
       .mirrors = {"https://www.cs.toronto.edu/~kriz/"},
       .files = {{"cifar-100-binary.tar.gz", "03b5dce01913d631647c71ecec9e9cb8"}},
       .unpacked = {"cifar-100-binary", "test.bin"}},
      {.name = "tiny-imagenet",
       .mirrors = {"https://cs231n.stanford.edu/", "http://cs231n.stanford.edu/"},
       .files = {{"tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de"}},
       .unpacked = {"tiny-imagenet-200", "wnids.txt"}},
  };
  return entries;
}

std::vector<std::string> known_data_names() {
  std::vector<std::string> names;
  for (const KnownData& data : catalogue()) names.push_back(data.name);
  return names;
}

const KnownData* find_known_data(const std::string& name) {
  // People write CIFAR-10, Cifar10, FashionMNIST and fashion_mnist.
  const auto bare = [](const std::string& text) {
    std::string letters = lower_case(text);
    std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
    return letters;
  };
  const auto found = std::ranges::find(catalogue(), bare(name), [&](const KnownData& data) { return bare(data.name); });
  return found == catalogue().end() ? nullptr : &*found;
}

fs::path data_home() {
  const std::string shared = environment("XDG_DATA_HOME", environment("HOME", ".") + "/.local/share");
  return fs::absolute(environment("MEDLEY_DATA", shared + "/medley"));
}

std::optional<fs::path> find_installed(const KnownData& data) {
  std::vector<fs::path> folders{data_home() / data.name};
  const std::string system = environment("XDG_DATA_DIRS", "/usr/local/share:/usr/share");
  for (const auto root : std::views::split(system, ':')) {
    folders.push_back(fs::path(root.begin(), root.end()) / "datasets" / data.name);
  }
  const auto found = std::ranges::find_if(folders, [&](const fs::path& folder) { return holds(folder, data); });
  return found == folders.end() ? std::nullopt : std::optional(*found);
}

}  // namespace medley
