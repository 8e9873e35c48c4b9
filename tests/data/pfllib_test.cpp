#include <rapidcheck/gtest.h>

#include "data/sources/load.h"
#include "formats/archive.h"
#include "formats/arrays/pickled_arrays.h"
#include "support/files.h"

namespace medley {
namespace {

using namespace std::string_literals;
using test::refuses;
using testing::ElementsAre;

fs::path fixture(int numpy) { return test::source_dir() / fmt::format("tests/data/pfllib-numpy{}", numpy); }

std::string npy_of(int numpy) {
  std::string npy;
  for_each_member(fixture(numpy) / "train/0.npz", [&](const StoredFile& member) { npy = member.read(10'000); });
  return npy;
}

std::string with_pickle(const std::string& pickle) { return npy_of(2).substr(0, 128) + pickle; }

class Pfllib : public testing::Test {
 protected:
  Pfllib() { fs::copy(fixture(2), scratch.path(), fs::copy_options::recursive); }

  auto loading() const {
    return [this] { load_data(scratch.path()); };
  }

  auto loading_npy(const std::string& npy) const {
    scratch.write("train/0.npz", test::archived({{"data.npy", npy}}, "zip"));
    return loading();
  }

  test::Scratch scratch;
};

TEST_F(Pfllib, ReadsWhatNumPy1And2Write) {
  std::vector<float> expected;
  for (const auto& [first, samples] : {std::pair(0, 3), {10, 1}, {20, 2}, {30, 2}, {40, 1}}) {
    for (int i = 0; i < 6 * samples; ++i) expected.push_back(static_cast<float>(first + i / 8.0));
  }
  for (const int numpy : {1, 2}) {
    const Corpus corpus = load_data(fixture(numpy));
    EXPECT_EQ(corpus.data->samples.shape(), (Shape{9, 1, 2, 3}));
    EXPECT_THAT(corpus.data->samples.values<float>(), testing::ElementsAreArray(expected));
    EXPECT_THAT(corpus.data->labels, ElementsAre(0, 3, 1, 2, 1, 1, 3, 0, 2));
    EXPECT_THAT(corpus.shares, ElementsAre(Share{{0, 1, 2}, {}, {3}}, Share{{4, 5}, {}, {6, 7}}, Share{{8}, {}, {}}));
  }
}

TEST_F(Pfllib, ExecutesNothing) {
  const fs::path proof = scratch / "ran";
  const std::string command = "touch " + proof.string();
  EXPECT_THAT(loading_npy(with_pickle("\x80\x03"s + "cos\nsystem\n\x8C" + static_cast<char>(command.size()) + command +
                                      "\x85R.")),
              refuses("0.npz", "os.system", "nothing is executed"));
  EXPECT_THAT(loading_npy(with_pickle("\x80\x04\x8C\x05numpy\x8C\x04load\x93.")), refuses("numpy.load"));
  EXPECT_FALSE(fs::exists(proof));
}

TEST_F(Pfllib, ClaimsAreCheckedBeforeAllocating) {
  EXPECT_THAT(loading_npy(with_pickle("\x8E\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F")), refuses("cut off"));
  EXPECT_THAT(loading_npy(with_pickle("N" + std::string(1'000'000, '\x85') + ".")), refuses("0.npz"));
  std::string npy = npy_of(2);
  npy.replace(npy.find("K\x03K\x01K\x02K\x03"), 2, "J\xFF\xFF\xFF\x7F");
  EXPECT_THAT(loading_npy(npy), refuses("\"x\" has the shape [2147483647, 1, 2, 3]", "72 bytes"));
}

TEST_F(Pfllib, EveryPrefixOfAnArrayIsRefused) {
  for (const int numpy : {1, 2}) {
    const std::string npy = npy_of(numpy);
    for (size_t size = 0; size < npy.size(); ++size) EXPECT_THROW(read_pickled_arrays(npy.substr(0, size)), InputError);
  }
}

RC_GTEST_PROP(Pickle, DamageIsRefusedOrReadWithinBounds,
              (bool old, const std::vector<std::pair<uint16_t, char>>& edits)) {
  std::string npy = npy_of(old ? 1 : 2);
  for (size_t i = 0; i < std::min<size_t>(edits.size(), 3); ++i) {
    npy[128 + edits[i].first * size_t{31} % (npy.size() - 128)] = edits[i].second;
  }
  try {
    for (const auto& [name, array] : read_pickled_arrays(npy)) RC_ASSERT(array.count() <= std::ssize(npy));
  } catch (const InputError& error) {
    RC_ASSERT(*error.what() != 0);
  }
}

TEST_F(Pfllib, MissingAndCutOffFilesAreNamed) {
  const std::string whole = test::read(scratch / "test/1.npz");
  scratch.write("test/1.npz", whole.substr(0, whole.size() / 2));
  EXPECT_THAT(loading(), refuses("test/1.npz", "cut off"));
  fs::remove(scratch / "test/1.npz");
  EXPECT_THAT(loading(), refuses("test/1.npz is missing"));
  fs::remove(scratch / "config.json");
  EXPECT_THAT(loading(), refuses("config.json"));
}

TEST_F(Pfllib, TheConfigMustFitTheFiles) {
  scratch.write("config.json", "\xEF\xBB\xBF{\"num_clients\": 2,\r\n \"num_classes\": 4.0}\r\n");
  EXPECT_THAT(load_data(scratch.path()).warnings, ElementsAre(test::mentions("2.npz is not used")));
  scratch.write("config.json", R"({"num_clients": 3, "num_classes": 3})");
  EXPECT_THAT(loading(), refuses("train/0.npz", "label 3"));
  scratch.write("config.json", R"({"num_clients": 1e12, "num_classes": 4})");
  EXPECT_THAT(loading(), refuses("num_clients", "100000"));
  scratch.write("config.json", R"({"num_clients": 3,)");
  EXPECT_THAT(loading(), refuses("config.json is not valid JSON"));
}

// benchmark.md, check 3.
TEST(RealData, HtfllibsOwnMnistClient) {
  SHARED_DATA_OR_SKIP(folder, "formats/pfllib-numpy1");
  const Corpus corpus = load_data(folder);
  const Share& share = corpus.shares.at(1);
  EXPECT_EQ(share.train.size(), 374U);
  ASSERT_EQ(share.test.size(), 125U);
  EXPECT_THAT(std::span(corpus.data->labels).subspan(share.test[0], 8), ElementsAre(6, 6, 6, 9, 6, 9, 6, 9));
  const auto x = corpus.data->samples.values<float>().subspan(share.test[0] * 784);
  EXPECT_EQ(x.size_bytes(), 392'000U);
  EXPECT_EQ(std::ranges::min(x), -1);
  EXPECT_EQ(std::ranges::max(x), 1);
}

TEST(RealData, TwentyFashionClients) {
  SHARED_DATA_OR_SKIP(folder, "fashion-20-clients");
  const Corpus corpus = load_data(folder);
  EXPECT_EQ(corpus.shares.size(), 20U);
  EXPECT_EQ(corpus.data->samples.shape(), (Shape{6000, 1, 28, 28}));
}

}  // namespace
}  // namespace medley
