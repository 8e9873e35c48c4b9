#include "data/sources/load.h"
#include "support/files.h"

namespace medley {
namespace {

using test::idx;
using test::refuses;
using testing::ElementsAre;

const std::string kTrainImages = idx({2, 1, 2}, {0, '\xFF', 51, 102});
const std::string kTrainLabels = idx({2}, {2, 0});
const std::string kTestImages = idx({1, 1, 2}, {7, 8});
const std::string kTestLabels = idx({1}, {1});

std::string cifar_record(const std::string& labels, char pixel) { return labels + std::string(3072, pixel); }

class Readers : public testing::Test {
 protected:
  std::map<std::string, std::string> idx_files() const {
    return {{"train-images-idx3-ubyte", kTrainImages},
            {"train-labels-idx1-ubyte", kTrainLabels},
            {"t10k-images-idx3-ubyte", kTestImages},
            {"t10k-labels-idx1-ubyte", kTestLabels}};
  }

  std::map<std::string, std::string> cifar10_files() const {
    std::map<std::string, std::string> files{{"test_batch.bin", cifar_record({9}, 6)}, {"readme.html", "<p>"}};
    for (char i = 1; i <= 5; ++i) files[fmt::format("data_batch_{:d}.bin", i)] = cifar_record({i}, i);
    return files;
  }

  fs::path write(const std::string& folder, const std::map<std::string, std::string>& files) const {
    for (const auto& [name, contents] : files) scratch.write(fs::path(folder) / name, contents);
    return scratch / folder;
  }

  // Loads these files with one of them replaced, or with no contents removed.
  auto loading(std::map<std::string, std::string> files, const std::string& name, std::optional<std::string> contents) {
    files.erase(fs::path(name).extension() == ".gz" ? fs::path(name).stem().string() : name);
    if (contents) files[name] = *contents;
    return [folder = write(std::to_string(++folders), files)] { load_data(folder); };
  }

  static void expect_pooled_idx(const fs::path& path) {
    const Corpus corpus = load_data(path);
    EXPECT_EQ(corpus.data->samples.shape(), (Shape{3, 1, 1, 2})) << path;
    EXPECT_THAT(corpus.data->samples.values<uint8_t>(), ElementsAre(0, 255, 51, 102, 7, 8));
    EXPECT_THAT(corpus.data->labels, ElementsAre(2, 0, 1));
    EXPECT_EQ(corpus.data->classes, 3);
  }

  test::Scratch scratch;
  int folders = 0;
};

TEST_F(Readers, IdxInEveryWrapping) {
  expect_pooled_idx(write("plain", idx_files()));
  for (const auto& [filter, suffix] : {std::pair("gzip", ".gz"), {"bzip2", ".bz2"}, {"xz", ".xz"}, {"zstd", ".zst"}}) {
    for (const auto& [name, bytes] : idx_files())
      scratch.write(fs::path(filter) / (name + suffix), test::compressed(bytes, filter));
    expect_pooled_idx(scratch / filter);
  }
  expect_pooled_idx(scratch.write("all.tar.gz", test::archived(idx_files(), "ustar")));
  expect_pooled_idx(scratch.write("all.zip", test::archived(idx_files(), "zip")));
}

TEST_F(Readers, IdxAsOtherToolsLeaveIt) {
  write("torchvision/FashionMNIST/raw", idx_files());
  scratch.write("torchvision/FashionMNIST/raw/train-images-idx3-ubyte.gz", test::compressed(kTrainImages, "gzip"));
  scratch.write("torchvision/.DS_Store", "");
  expect_pooled_idx(scratch / "torchvision");
  expect_pooled_idx(write("windows", {{"Train-Images.idx3-ubyte", kTrainImages},
                                      {"train-labels.idx1-ubyte", kTrainLabels},
                                      {"._train-labels.idx1-ubyte", "litter"},
                                      {"t10k-images.idx3-ubyte", kTestImages},
                                      {"t10k-labels-idx1-ubyte.gz", kTestLabels}}));  // unpacked by a browser
}

TEST_F(Readers, OneIdxFileBringsItsLabels) {
  EXPECT_THAT(load_data(write("d", idx_files()) / "train-images-idx3-ubyte").data->labels, ElementsAre(2, 0));
}

TEST_F(Readers, PixelsAreScaledToPlusMinusOne) {
  std::array<float, 4> values{};
  View(load_data(write("d", idx_files())).data, {1, 0}).read(std::vector<int64_t>{1, 0}, values.data());
  EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(1e-6), std::array{-1.0F, 1.0F, -0.6F, -0.2F}));
}

TEST_F(Readers, BadIdxNamesTheFile) {
  const std::string name = "train-images-idx3-ubyte";
  const auto with = [&](std::optional<std::string> bytes) { return loading(idx_files(), name, std::move(bytes)); };
  EXPECT_THAT(with(kTrainImages.substr(0, 18)), refuses(name, "cut off"));
  EXPECT_THAT(with(kTrainImages.substr(0, 6)), refuses(name, "cut off"));
  EXPECT_THAT(with(""), refuses(name, "empty"));
  EXPECT_THAT(with(kTrainImages + "x"), refuses(name, "longer"));
  EXPECT_THAT(with("<html>Not found, sorry</html>"), refuses(name, "not an IDX"));
  EXPECT_THAT(with(std::nullopt), refuses("has no " + name));
  EXPECT_THAT(with(idx({1, 1, 2}, "ab")), refuses("1 images", "2 labels"));
  EXPECT_THAT(with(idx({2, 2, 1}, "abcd")), refuses("[1, 1, 2]", "[1, 2, 1]"));
  EXPECT_THAT(with(idx({0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF}, "")), refuses(name, "16.0 GiB"));
  EXPECT_THAT(with(idx({20'000'000, 28, 28}, "")), refuses(name, "cut off"));
}

TEST_F(Readers, DamagedGzipIsRefused) {
  const std::string name = "train-images-idx3-ubyte.gz";
  std::string packed = test::compressed(kTrainImages, "gzip");
  EXPECT_THAT(loading(idx_files(), name, packed.substr(0, packed.size() - 3)), refuses(name, "cut off"));
  packed[packed.size() - 6] ^= 1;  // in the checksum
  EXPECT_THAT(loading(idx_files(), name, packed), refuses(name, "damaged"));
}

TEST_F(Readers, CifarFromAFolderOrItsArchive) {
  std::map<std::string, std::string> nested;
  for (const auto& [name, bytes] : cifar10_files()) nested["cifar-10-batches-bin/" + name] = bytes;
  scratch.write("packed/cifar-10-binary.tar.gz", test::archived(nested, "ustar"));
  for (const fs::path& path : {write("plain", nested), scratch / "packed", scratch / "packed/cifar-10-binary.tar.gz"}) {
    const Corpus corpus = load_data(path);
    EXPECT_EQ(corpus.data->samples.shape(), (Shape{6, 3, 32, 32}));
    EXPECT_THAT(corpus.data->labels, ElementsAre(1, 2, 3, 4, 5, 9));
    EXPECT_EQ(corpus.data->samples.values<uint8_t>()[5 * 3072 - 1], 5);
    EXPECT_EQ(corpus.data->classes, 10);
    EXPECT_THAT(corpus.warnings, testing::IsEmpty());
  }
}

TEST_F(Readers, Cifar100GivesFineLabels) {
  const Corpus corpus = load_data(write("d", {{"train.bin.gz", test::compressed(cifar_record({3, 99}, 1), "gzip")},
                                              {"test.bin", cifar_record({19, 0}, 2)}}));
  EXPECT_THAT(corpus.data->labels, ElementsAre(99, 0));
  EXPECT_EQ(corpus.data->classes, 100);
}

TEST_F(Readers, BadCifarNamesTheFile) {
  const std::string name = "data_batch_2.bin";
  EXPECT_THAT(loading(cifar10_files(), name, cifar_record({1}, 1).substr(1)), refuses(name, "cut off"));
  EXPECT_THAT(loading(cifar10_files(), name, cifar_record({10}, 1)), refuses(name, "label 10"));
  EXPECT_THAT(loading(cifar10_files(), name, std::nullopt), refuses(name, "missing"));
  EXPECT_THAT(loading(cifar10_files(), "test_batch.bin", std::nullopt), refuses("test_batch.bin is missing"));
  const std::string archive = test::archived(cifar10_files(), "ustar");
  EXPECT_THAT([&] { load_data(scratch.write("c.tar.gz", archive.substr(0, archive.size() / 2))); },
              refuses("c.tar.gz", "cut off"));

  auto files = cifar10_files();
  files.erase("data_batch_5.bin");
  EXPECT_THAT(load_data(write("short", files)).warnings, ElementsAre(test::mentions("data_batch_5.bin")));
}

TEST_F(Readers, AnythingElseIsRefusedWithWhatIsRead) {
  EXPECT_THAT([&] { load_data(write("py", {{"data_batch_1", "pickle"}})); },
              refuses("py holds no data", "Python version"));
  EXPECT_THAT([&] { load_data(scratch / "none"); }, refuses("none does not exist"));
}

TEST(RealData, CifarSamples) {
  SHARED_DATA_OR_SKIP(ten, "cifar10-sample");
  EXPECT_EQ(load_data(ten).data->samples.shape(), (Shape{12'000, 3, 32, 32}));
  const Corpus hundred = load_data(ten / "../cifar100-sample");
  EXPECT_EQ(hundred.data->size(), 6000);
  EXPECT_EQ(std::ranges::max(hundred.data->labels), 99);
}

TEST(RealData, TheShippedSample) {
  const Corpus corpus = load_data(test::source_dir() / "data/fashion-sample");
  EXPECT_EQ(corpus.data->samples.shape(), (Shape{6000, 1, 28, 28}));
  for (int64_t label = 0; label < 10; ++label) EXPECT_EQ(std::ranges::count(corpus.data->labels, label), 600);
}

}  // namespace
}  // namespace medley
