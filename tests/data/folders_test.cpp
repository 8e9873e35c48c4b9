// Image folders and arrays. tests/python holds their values to Pillow's and NumPy's.
#include <cstdlib>

#include "data/cache.h"
#include "data/fitting/preprocessing.h"
#include "data/sources/load.h"
#include "formats/images/jpeg.h"
#include "support/inputs.h"

namespace medley {
namespace {

using test::mentions;
using test::npy;
using test::refuses;
using testing::Each;
using testing::ElementsAre;

std::string flat(float value, int64_t height = 8, int64_t width = 8, int64_t channels = 1) {
  return encode_jpeg(Image(channels, height, width, value), 100);
}

class Folders : public testing::Test {
 protected:
  Folders() { ::setenv("MEDLEY_CACHE", (scratch / "cache").c_str(), 1); }
  ~Folders() override { ::unsetenv("MEDLEY_CACHE"); }

  fs::path write(const std::map<std::string, std::string>& files) {
    const fs::path folder = std::to_string(++folders);
    for (const auto& [name, contents] : files) scratch.write(folder / name, contents);
    return scratch / folder;
  }
  auto loading(const std::map<std::string, std::string>& files, const Reading& reading = {}) {
    return [folder = write(files), reading] { load_data(folder, reading); };
  }
  fs::path npz(const std::map<std::string, std::string>& arrays) const {
    return scratch.write("a.npz", test::archived(arrays, "zip"));
  }
  static std::vector<int> first_pixels(const Corpus& corpus) {
    std::vector<int> values(corpus.data->size());
    for (size_t row = 0; row < values.size(); ++row) values[row] = static_cast<int>(corpus.data->image(row).values[0]);
    return values;
  }

  test::Scratch scratch;
  int folders = 0;
};

TEST_F(Folders, AFolderIsAClassAndStrayFilesAreNot) {
  const Corpus corpus = load_data(write({{"dog/1.JPG", flat(10, 12, 20)},
                                         {"Cat/2.png", flat(20, 30, 30, 3)},
                                         {"Cat/more.jpeg", flat(30)},
                                         {"Cat/.DS_Store", "x"},
                                         {"Cat/._2.png", "x"},
                                         {"dog/Thumbs.db", "x"},
                                         {"dog/old.bmp", "x"},
                                         {"cover.jpg", flat(0)},
                                         {"README.md", "x"}}));
  EXPECT_EQ(corpus.data->samples.shape(), (Shape{3, 3, 12, 12}));
  EXPECT_THAT(corpus.data->class_names, ElementsAre("Cat", "dog"));
  EXPECT_THAT(corpus.data->labels, ElementsAre(0, 0, 1));
  EXPECT_THAT(first_pixels(corpus), ElementsAre(20, 30, 10));
  EXPECT_THAT(corpus.warnings, ElementsAre(mentions("cover.jpg"), mentions("old.bmp")));
}

TEST_F(Folders, ClassIdsAgreeAcrossClientsAndSides) {
  const Corpus corpus = load_data(write({{"a/train/owl/1.jpg", flat(1)},
                                         {"a/Test/owl/1.jpg", flat(2)},
                                         {"b/train/ant/1.jpg", flat(3)},
                                         {"b/train/Owl/1.jpg", flat(4)}}));
  EXPECT_THAT(corpus.client_names, ElementsAre("a", "b"));
  EXPECT_THAT(first_pixels(corpus), ElementsAre(1, 4, 3, 2));
  EXPECT_THAT(corpus.data->labels, ElementsAre(1, 1, 0, 1));
  EXPECT_THAT(corpus.shares, ElementsAre(Share{{0}, {}, {3}}, Share{{1, 2}}));
}

TEST_F(Folders, TinyImageNetAsItIsDownloaded) {
  const std::string zip =
      test::archived({{"tiny-imagenet-200/wnids.txt", "n02\nn01\n"},
                      {"tiny-imagenet-200/train/n01/images/n01_0.JPEG", flat(1)},
                      {"tiny-imagenet-200/train/n01/n01_boxes.txt", "n01_0.JPEG\t0\t0\t7\t7\n"},
                      {"tiny-imagenet-200/train/n02/images/n02_0.JPEG", flat(2)},
                      {"tiny-imagenet-200/val/images/val_0.JPEG", flat(3)},
                      {"tiny-imagenet-200/val/val_annotations.txt", "val_0.JPEG\tn02\t0\t0\t7\t7\n"},
                      {"tiny-imagenet-200/test/images/test_0.JPEG", flat(4)}},
                     "zip");
  const Corpus corpus = load_data(write({{"tiny-imagenet-200.zip", zip}}));
  EXPECT_THAT(first_pixels(corpus), ElementsAre(1, 2, 3));
  EXPECT_THAT(corpus.data->labels, ElementsAre(0, 1, 1));
  EXPECT_EQ(corpus.data->official_test, 1);
  EXPECT_TRUE(corpus.shares.empty());
}

TEST_F(Folders, BadImagesAndLayoutsAreNamed) {
  const std::string good = flat(1, 64, 64);
  const auto with = [&](const std::string& bytes) { return loading({{"a/1.jpg", good}, {"b/2.jpg", bytes}}); };
  EXPECT_THAT(with(good.substr(0, good.size() - 20)), refuses("b/2.jpg", "cut off"));
  EXPECT_THAT(with("<html>"), refuses("b/2.jpg", "neither a PNG nor a JPEG"));
  std::string huge = good;
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\x7F\x01\x7F\x01");
  EXPECT_THAT(with(huge), refuses("b/2.jpg", "limit is 64,000,000"));
  EXPECT_THAT(loading({{"1.jpg", good}}), refuses("a folder for each class"));
  EXPECT_THAT(loading({{"a/1.jpg", good}, {"b/2.jpg", good}, {"b/old/3.jpg", good}}), refuses("old/3.jpg", "deeper"));
  EXPECT_THAT(loading({{"a/1.jpg", good}, {"b/2.jpg", good}}, {.group = "patient"}), refuses("split.group"));
  EXPECT_THAT(loading({{"all.zip", test::archived({{"../1.jpg", good}}, "zip")}}), refuses("outside"));
}

TEST_F(Folders, TheCacheIsKeptUntilAFileChanges) {
  const fs::path folder = write({{"a/1.jpg", flat(1)}, {"b/2.jpg", flat(2)}});
  const auto cached = [&] { return load_data(folder, Reading{.cache = Caching::kAlways}); };
  EXPECT_TRUE(cached().data->on_disk);
  EXPECT_EQ(test::inputs_of(cached().data), test::inputs_of(load_data(folder).data));
  fs::path file;
  for (const fs::path& entry : fs::directory_iterator(cache_home()))
    file = entry.extension() == ".pixels" ? entry : file;
  std::string bytes = test::read(file);
  bytes[bytes.size() - 64] = 77;
  scratch.write(file, bytes);
  EXPECT_THAT(first_pixels(cached()), ElementsAre(1, 77));

  scratch.write(file, bytes.replace(bytes.find('1'), 1, "9"));  // another format
  EXPECT_THAT(first_pixels(cached()), ElementsAre(1, 2));
  fs::resize_file(file, 4100);
  EXPECT_THAT(first_pixels(cached()), ElementsAre(1, 2));
  const Corpus in_use = cached();
  fs::rename(scratch.write("new.jpg", flat(5)), folder / "a/1.jpg");
  EXPECT_THAT(first_pixels(cached()), ElementsAre(5, 2));
  EXPECT_THAT(first_pixels(in_use), ElementsAre(1, 2));
}

TEST_F(Folders, NewImagesAreBroughtToTheModelsSize) {
  const test::Inputs trained(write({{"a/1.jpg", flat(1)}, {"b/2.jpg", flat(2)}}), {"data.mean=0", "data.std=2"});
  const Json stored = preprocessing_of(trained.corpus, 0);
  const NewData one = read_new_data(stored, {scratch.write("one.jpg", flat(255, 20, 30, 3))});
  EXPECT_THAT(test::inputs_of(one.data), testing::AllOf(testing::SizeIs(64), Each(0.5F)));
  const NewData some = read_new_data(stored, {write({{"b/1.jpg", flat(1)}, {"loose.jpg", flat(1)}})});
  EXPECT_THAT(some.truth, ElementsAre(1, -1));
  EXPECT_THAT(some.rows, ElementsAre(mentions("b/1.jpg"), mentions("loose.jpg")));
  const fs::path array = scratch.write("x.npy", npy("|u1", {1, 4, 4}, std::vector<uint8_t>(16, 255)));
  EXPECT_EQ(test::inputs_of(read_new_data(stored, {array}).data), test::inputs_of(one.data));
}

TEST_F(Folders, AnArraysShapeDecidesItsKind) {
  const std::string y = npy("<i8", {2}, Rows{7, 3});
  const auto type_of = [&](const std::string& x) { return load_data(npz({{"x.npy", x}, {"y.npy", y}})).data->type(); };
  const std::vector<float> floats(48, 0.5);
  const std::vector<uint8_t> bytes(48);
  EXPECT_EQ(type_of(npy("<f4", {2, 24}, floats)), (SampleType{Modality::kTable, {24}}));
  EXPECT_EQ(type_of(npy("<f4", {2, 3, 8}, floats)), (SampleType{Modality::kSensor, {3, 1, 8}}));
  EXPECT_EQ(type_of(npy("<f4", {2, 8, 3}, floats)), (SampleType{Modality::kSensor, {3, 1, 8}}));
  EXPECT_EQ(type_of(npy("|u1", {2, 4, 6}, bytes)), (SampleType{Modality::kImage, {1, 4, 6}}));
  EXPECT_EQ(type_of(npy("|u1", {2, 2, 4, 3}, bytes)), (SampleType{Modality::kImage, {3, 2, 4}}));
  EXPECT_EQ(type_of(npy("|S24", {2}, std::vector(48, 'a'))).modality, Modality::kText);
}

TEST_F(Folders, ArraysNameClientsAndSides) {
  const std::string x = npy("<f8", {2, 1}, Numbers{1, 2});
  const std::string y = npy("<i8", {2}, Rows{7, 3});
  const Corpus keras = load_data(npz({{"x_test.npy", x},
                                      {"y_test.npy", npy("|u1", {2, 2}, std::vector<uint8_t>{0, 1, 1, 0})},
                                      {"x_train.npy", x},
                                      {"y_train.npy", npy("<f8", {2, 1}, Numbers{0, 1})}}));
  EXPECT_THAT(keras.data->labels, ElementsAre(0, 1, 1, 0));
  EXPECT_EQ(keras.data->official_test, 2);
  const Corpus by_array = load_data(write({{"X.npy", x}, {"y.npy", y}, {"who.npy", y}}), Reading{.client = "who"});
  EXPECT_THAT(by_array.shares, ElementsAre(Share{{1}}, Share{{0}}));
  const std::string one = test::archived({{"x.npy", x}, {"y.npy", y}}, "zip");
  EXPECT_THAT(load_data(write({{"ann.npz", one}, {"bob.npz", one}})).client_names, ElementsAre("ann", "bob"));
}

TEST_F(Folders, BadArraysAreNamed) {
  const std::string y = npy("<i8", {2}, Rows{7, 3});
  const auto with = [&](const std::string& x) { return loading({{"x.npy", x}, {"y.npy", y}}); };
  EXPECT_THAT(with(npy("<f8", {2, 2}, Numbers(3))), refuses("x.npy", "cut off"));
  EXPECT_THAT(with(npy("<f8", {3, 1}, Numbers(3))), refuses("y.npy", "3 samples"));
  EXPECT_THAT(with(npy("<f8", {2, 1}, Numbers{0, HUGE_VAL})), refuses("x.npy", "sample 1", "inf"));
  EXPECT_THAT(with(npy("<f8", {1LL << 40, 1LL << 40}, Numbers())), refuses("x.npy", "16.0 GiB"));
  EXPECT_THAT(with(npy("<c16", {2, 1}, Numbers(4))), refuses("x.npy", "c16"));
  EXPECT_THAT(with(npy("|O", {2}, Numbers())), refuses("x.npy", "Python objects"));
  EXPECT_THAT(loading({{"x.npy", y}}), refuses("x.npy", "no labels"));
}

}  // namespace
}  // namespace medley
