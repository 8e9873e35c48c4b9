#include <rapidcheck/gtest.h>

#include <regex>

#include "data/fitting/preprocessing.h"
#include "data/sources/load.h"
#include "formats/tables/cells.h"
#include "support/inputs.h"

namespace medley {
namespace {

using test::Inputs;
using test::inputs_of;
using test::mentions;
using test::refuses;
using testing::Contains;
using testing::ElementsAre;

const std::string kClean =
    "age,dose,ward,label\n"
    "61,1200.5,Süd,ill\n"
    "47,-0.25,north,healthy\n"
    "?,3,Süd,ill\n"
    "55,8.75,north,healthy\n";

std::string replaced(const std::string& text, const std::string& pattern, const std::string& by) {
  return std::regex_replace(text, std::regex(pattern), by);
}

class Tables : public testing::Test {
 protected:
  Inputs read(const std::string& text, Names settings = {}) const {
    settings.insert(settings.begin(), "split.test_fraction=0");
    return {scratch.write("t.csv", text), settings};
  }
  auto reading(const std::string& text, const Names& settings = {}) const {
    return [this, text, settings] { read(text, settings); };
  }

  test::Scratch scratch;
};

TEST_F(Tables, ARowIsStandardisedNumbersThenGapsThenCategories) {
  const Inputs found = read("a,b,kind,label\n1,5,x,no\n3,,x,yes\n1,7,y,no\n3,,y,yes\n2,6,once,no\n");
  const float a = std::sqrt(1.25F);
  const float b = std::sqrt(1.5F);
  const std::vector<float> values = inputs_of(found.corpus.data);
  ASSERT_EQ(found.corpus.data->type(), (SampleType{Modality::kTable, {5}}));
  const float x = values[3];  // which of the two categories comes first is up to their hashes
  EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(1e-6), std::vector<float>{-a, -b, 0, x,     1 - x,  //
                                                                                      a,  0,  1, x,     1 - x,  //
                                                                                      -a, b,  0, 1 - x, x,      //
                                                                                      a,  0,  1, 1 - x, x,      //
                                                                                      0,  0,  0, 0,     0}));
  EXPECT_THAT(found.corpus.data->labels, ElementsAre(0, 1, 0, 1, 0));
  EXPECT_THAT(found.corpus.data->class_names, ElementsAre("no", "yes"));
}

TEST_F(Tables, RespellingsReadAlike) {
  const std::string semicolons = replaced(kClean, ",", ";");
  const std::string latin = replaced(kClean, "ü", "\xFC");
  std::string utf16 = "\xFF\xFE";
  for (const char c : latin) (utf16 += c) += '\0';
  const Names spellings{semicolons,
                        replaced(semicolons, "\\.", ","),
                        replaced(replaced(semicolons, "\\.", ","), "1200", "1.200"),
                        replaced(kClean, "1200.5", "\"1,200.5\""),
                        replaced(kClean, "1200.5", "1 200.5"),
                        replaced(kClean, "1200.5", "+1.2005E+03"),
                        replaced(kClean, "-0.25", "−.25"),
                        "sep=;\n" + semicolons,
                        replaced(kClean, ",", "\t"),
                        replaced(kClean, ",", " | "),
                        replaced(kClean, ",", "   "),
                        replaced(kClean, "([^,\n]+)", " \"$1\""),
                        "\xEF\xBB\xBF" + replaced(kClean, "\n", "\r\n"),
                        replaced(kClean, "\n", "\r"),
                        replaced(kClean, "\n", ",\n"),
                        replaced(kClean, "(ill|healthy)\n", "$1,\n"),
                        replaced(kClean, "\n", "\n\n,,,\n"),
                        kClean.substr(0, kClean.size() - 1),
                        latin,
                        utf16,
                        "Ward report, spring\n\n" + kClean,
                        "Ward report,,,\n,,,\n" + kClean,
                        "# made by hand\n" + kClean + "# the end\n",
                        "# " + kClean,
                        replaced(kClean, "\\?,", "age,dose,ward,label\nN/A,"),
                        replaced(kClean, "age,dose,ward,label", "AGE, Dose ,Ward,LABEL"),
                        replaced(kClean, "3,Süd,ill", "3.0,SÜD ,Ill"),
                        replaced(kClean, "3,Süd,ill", "3,Su\u0308d\u00A0,ｉｌｌ."),
                        "," + replaced(kClean, "\n(.)", "\n7,$1"),
                        kClean.substr(kClean.find('\n') + 1)};
  const Inputs clean = read(kClean);
  ASSERT_THAT(clean.corpus.data->labels, ElementsAre(1, 0, 1, 0));
  for (const std::string& text : spellings) {
    SCOPED_TRACE(text);
    const Inputs other = read(text);
    EXPECT_EQ(inputs_of(other.corpus.data), inputs_of(clean.corpus.data));
    EXPECT_EQ(other.corpus.data->labels, clean.corpus.data->labels);
    EXPECT_EQ(other.total.at("sums").values<double>()[1], 1212);
  }
}

TEST_F(Tables, WhatIsAmbiguousOrDamagedIsNamedWithItsLine) {
  const std::string thousands = "a;label\n1.234;x\n5;y\n";
  EXPECT_THAT(reading(thousands), refuses("t.csv:2", "1.234", "data.decimal"));
  EXPECT_EQ(read(thousands, {"data.decimal=,"}).total.at("sums").values<double>()[0], 1239);
  EXPECT_THAT(reading(replaced(kClean, "47", "4x7")), refuses("t.csv:3", "4x7", "\"age\""));
  EXPECT_THAT(reading(replaced(kClean, "47", "inf")), refuses("t.csv:3", "inf"));
  EXPECT_THAT(reading(replaced(kClean, "47", "1e300")), refuses("t.csv:3", "too large"));
  EXPECT_THAT(reading(replaced(kClean, "8.75", "8,75")), refuses("t.csv:5", "5 cells", "quotes"));
  EXPECT_THAT(reading(kClean.substr(0, kClean.size() - 9)), refuses("t.csv:5", "3 cells"));
  EXPECT_THAT(reading(replaced(kClean, "3,Süd,", "3,Süd,\"")), refuses("t.csv:4", "never closed"));
  EXPECT_THAT(reading(replaced(kClean, "north", "\"nor\nth\"") + "1,2\n"), refuses("t.csv:8"));
  EXPECT_THAT(reading("a,label\n12%,x\n5%,y\n"), refuses("t.csv:2", "12%", "data.categorical"));
  EXPECT_THAT(reading("a,label\n2024-01-05,x\n2024-02-01,y\n"), refuses("2024-01-05", "data.ignore"));
  EXPECT_THAT(reading("1,x,3,0\n4,5,6,1\n7,8,9,0\n"), refuses("t.csv:1", "data.header"));
  EXPECT_THAT(reading("age,label\n"), refuses("no rows"));
  EXPECT_THAT(reading("PK\x03\x04"), refuses("spreadsheet"));
  EXPECT_THAT(reading(kClean, {"data.label=lable"}), refuses("\"lable\"", "did you mean \"label\""));
  EXPECT_THAT(reading(kClean, {"data.ignore=label", "data.label=label"}), refuses("another part"));
}

TEST_F(Tables, RespellingsOfItsConfigReadAlikeOrAreRefused) {
  const std::string toml = "[data]\npath = \"t.csv\"\nclient = \"ward\"\nmerge = [\"sick = ill\"]\nmissing = [\"3\"]\n";
  scratch.write("t.csv", kClean);
  const auto load = [&](const std::string& text) {
    Config config = test::data_config({});
    config.read(scratch.write("c.toml", text));
    const Corpus corpus = load_configured_data(config);
    return std::tuple(corpus.shares, corpus.data->labels, Hasher().add(corpus.data->samples.bytes()).finish());
  };
  for (const std::string& text :
       {"\xEF\xBB\xBF" + replaced(toml, "\n", "\r\n"), replaced(toml, "\"", "'"), replaced(toml, "ward", " ｗａｒｄ"),
        replaced(toml, "sick = ill", "sick=ILL"), replaced(toml, R"(\["3"\])", "\"3.0\"")}) {
    EXPECT_EQ(load(text), load(toml)) << text;
  }
  EXPECT_THAT([&] { load(replaced(toml, "ward", "ward.")); }, refuses("data.client", "did you mean \"ward\""));
  EXPECT_THAT([&] { load(replaced(toml, "\"3\"", "3")); }, refuses("c.toml:5", "data.missing"));
  EXPECT_THAT([&] { load(replaced(toml, "\"ward\"", "“ward”")); }, refuses("c.toml:3", "straight quotes"));
}

TEST_F(Tables, LimitsAreHeld) {
  std::string wide = "0";
  for (int i = 0; i < 10'000; ++i) wide += ",0";
  EXPECT_THAT(reading(wide + '\n' + wide), refuses("limit of 10,000 columns"));
  std::string measured = "a,label\n";
  for (int i = 0; i < 30; ++i) measured += fmt::format("1,{}.5\n", i);
  EXPECT_THAT(reading(measured), refuses("measurement"));
  scratch.write("deep/1/2/3/4/5/6/7/8/9/t.csv", kClean);
  EXPECT_THAT([&] { load_data(scratch / "deep"); }, refuses("limit of 8 folders"));
}

TEST_F(Tables, LabelsAreMergedAndOrdered) {
  const std::string grades = "a,label\n1,0\n2,4\n3,1.0\n4,10\n5,?\n6,2\n";
  EXPECT_THAT(read(grades).corpus.data->class_names, ElementsAre("0", "1", "2", "4", "10"));
  EXPECT_THAT(read(grades).corpus.warnings, Contains(mentions("1 row without a label", "t.csv:6")));
  const std::string merge = R"(data.merge=["ill = 1-4, 10", "healthy = 0"])";
  EXPECT_THAT(read(grades, {merge}).corpus.data->labels, ElementsAre(1, 0, 0, 0, 0));
  EXPECT_THAT(read(grades, {merge, "data.classes=healthy,dead,ill"}).corpus.data->labels, ElementsAre(0, 2, 2, 2, 2));
  EXPECT_THAT(reading(grades, {"data.classes=0,1,2,4"}), refuses("t.csv:5", "\"10\"", "data.classes"));
  EXPECT_THAT(read(grades, {"data.classes=4,2", "data.max_classes=5"}).corpus.data->class_names,
              ElementsAre("4", "2", "0", "1", "10"));
  EXPECT_THAT(reading(grades, {R"(data.merge=["a = 1-2", "b = 2"])"}), refuses("2 in two classes"));
  std::string slip = "a,label\n1,il\n";
  for (int i = 0; i < 10; ++i) slip += "1,ill\n2,well\n";
  EXPECT_THAT(read(slip).corpus.warnings, ElementsAre(mentions("t.csv:2", "\"il\"", "misspelt")));
  EXPECT_THAT(reading(grades, {"data.merge=ill"}), refuses("should read like"));
}

TEST_F(Tables, ClientsComeFromAColumnFilesOrFolders) {
  const Inputs column = read(kClean, {"data.client=WARD"});
  EXPECT_THAT(column.corpus.client_names, ElementsAre("north", "Süd"));
  EXPECT_THAT(column.raw.shares, ElementsAre(Share{{1, 3}}, Share{{0, 2}}));

  scratch.write("files/site 10.csv", "a,b,label\n1,2,cat\n");
  scratch.write("files/site 2.tsv.gz", test::compressed("label\tb\ta\nDog\t4\t3\n", "gzip"));
  for (const char* stray : {"files/README.txt", "files/.DS_Store", "files/columns.names"}) scratch.write(stray, "x");
  const Corpus files = load_data(scratch / "files");
  EXPECT_THAT(files.client_names, ElementsAre("site 2", "site 10"));
  EXPECT_THAT(files.data->samples.values<double>(), ElementsAre(4, 3, 2, 1));
  EXPECT_THAT(files.data->labels, ElementsAre(1, 0));

  for (const char* name : {"all/a/train.csv", "all/a/test.csv", "all/b/b_train.csv", "all/b/b_test.csv"})
    scratch.write(fs::path("tree") / name, "x,label\n1,p\n2,q\n");
  const Corpus folders = load_data(scratch / "tree");
  EXPECT_THAT(folders.shares, ElementsAre(Share{{0, 1}, {}, {4, 5}}, Share{{2, 3}, {}, {6, 7}}));
  EXPECT_FALSE(folders.uncut);
}

TEST_F(Tables, ParquetReadsLikeTheSameCsv) {
  const fs::path file = test::source_dir() / "tests/data/wards.parquet";
  const Inputs found(file, {"split.test_fraction=0"});
  EXPECT_EQ(inputs_of(found.corpus.data), inputs_of(read(kClean).corpus.data));
  EXPECT_THAT(found.corpus.data->labels, ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(found.corpus.warnings, Contains(mentions("nested column \"visits\"")));
  EXPECT_THAT([&] { load_data(scratch.write("cut.parquet", test::read(file).substr(0, 500))); },
              refuses("cut.parquet", "damaged"));
}

TEST_F(Tables, ANanInParquetIsMissingWhateverItsSign) {
  const Corpus corpus = load_data(test::source_dir() / "tests/data/nan.parquet");
  EXPECT_THAT(corpus.data->samples.values<double>(), ElementsAre(1, testing::IsNan(), testing::IsNan(), 4));
}

TEST_F(Tables, AParquetFileIsMeasuredBeforeItsDictionariesAreUnpacked) {
  EXPECT_THAT([] { load_data(test::source_dir() / "tests/data/long-strings.parquet"); },
              refuses<PastLimit>("long-strings.parquet", "limit of 2.0 GiB"));
}

TEST_F(Tables, TextBecomesTokensByFrequency) {
  const std::string news = "label,title,body\n1,The cat,\"the CAT, the dog sat\"\n2,A dog,saw the “cat” run\n";
  const Inputs found = read(news, {"data.text=title,body", "data.length=7"});
  EXPECT_EQ(found.corpus.data->type(), (SampleType{Modality::kText, {7}, 6}));
  EXPECT_THAT(inputs_of(found.corpus.data), ElementsAre(1, 3, 4, 3, 4, 3, 5, 1, 2, 5, 2, 3, 4, 2));
  EXPECT_THAT(inputs_of(read(news, {"data.text=body", "data.length=6", "data.vocabulary=4"}).corpus.data),
              ElementsAre(1, 3, 2, 3, 2, 2, 1, 2, 3, 2, 2, 0));
  EXPECT_THAT(reading(news), refuses("\"body\" holds text", "data.text"));
}

TEST_F(Tables, WindowsAreCutWithinOneLabel) {
  std::string recording = "x,y,label\n";
  for (int i = 0; i < 11; ++i) recording += fmt::format("{},{},{}\n", i, -i, i < 7 ? "walk" : "sit");
  const Corpus raw = read(recording, {"data.window=4", "data.window_step=2"}).raw;
  EXPECT_EQ(raw.data->type(), (SampleType{Modality::kSensor, {2, 1, 4}}));
  EXPECT_THAT(raw.data->samples.values<float>(),
              ElementsAre(0, 1, 2, 3, 0, -1, -2, -3, 2, 3, 4, 5, -2, -3, -4, -5, 7, 8, 9, 10, -7, -8, -9, -10));
  EXPECT_THAT(raw.overlaps, ElementsAre(0, 1, 0));
}

TEST_F(Tables, NewRowsAreReadAsTheTrainingRowsWere) {
  const Inputs trained = read(kClean);
  const Json stored = Json::parse(json_text(preprocessing_of(trained.corpus, 0)));
  const std::vector<float> all = inputs_of(trained.corpus.data);
  const NewData same = read_new_data(stored, {scratch / "t.csv"});
  EXPECT_EQ(inputs_of(same.data), all);
  EXPECT_THAT(same.truth, ElementsAre(1, 0, 1, 0));

  const NewData one = read_new_data(stored, {scratch.write("new.csv", "Ward;note;dose;age\nnorth;hi;-0,25;47\n")});
  EXPECT_EQ(inputs_of(one.data), std::vector(all.begin() + 5, all.begin() + 10));
  EXPECT_THAT(one.truth, ElementsAre(-1));
  EXPECT_THAT(one.rows, ElementsAre(mentions("new.csv:2")));
  EXPECT_THAT([&] { read_new_data(stored, {scratch.write("few.csv", "age,ward\n1,a\n")}); }, refuses("\"dose\""));

  const Json bare = preprocessing_of(read(kClean.substr(kClean.find('\n') + 1)).corpus, 0);
  EXPECT_EQ(inputs_of(read_new_data(bare, {scratch.write("bare.csv", "47,-0.25,north\n")}).data), inputs_of(one.data));

  Json damaged = stored;
  damaged["fit"]["gaps"] = {7};
  EXPECT_THAT([&] { read_new_data(damaged, {scratch / "new.csv"}); }, refuses("damaged"));
  damaged["format"] = 3;
  EXPECT_THROW(read_new_data(damaged, {scratch / "new.csv"}), NewerFormat);
}

RC_GTEST_PROP(Cells, ANumberReadsBackUnderEitherMark, (int32_t whole, uint8_t cents)) {
  const std::string plain = fmt::format("{}.{:02}", whole, cents % 100);
  const std::string english = fmt::format("{}.{:02}", fmt::group_digits(whole), cents % 100);
  const std::string german = replaced(replaced(replaced(english, ",", "_"), "\\.", ","), "_", ".");
  RC_ASSERT(number_in(english, '.') == std::stod(plain));
  RC_ASSERT(number_in(german, ',') == std::stod(plain));
  RC_ASSERT(!number_in(english, ',') && !number_in(german, '.'));
}

TEST(RealData, HospitalsPhonesAndNews) {
  SHARED_DATA_OR_SKIP(hearts, "heart-disease");
  const Corpus hospitals = load_data(hearts);
  EXPECT_THAT(hospitals.client_names, ElementsAre("cleveland", "hungarian", "switzerland", "va"));
  EXPECT_EQ(hospitals.data->samples.shape(), (Shape{920, 13}));
  EXPECT_EQ(hospitals.shares[2].train.size(), 123);
  const Corpus phones = load_data(hearts / "../hapt", Reading{.client = "subject"});
  EXPECT_EQ(phones.data->samples.shape(), (Shape{10'411, 6, 1, 128}));
  EXPECT_EQ(phones.shares.size(), 30);
  EXPECT_GT(std::ranges::count(phones.overlaps, 1), 9000);
  const Corpus news = load_data(hearts / "../ag-news");
  EXPECT_EQ(news.preparation->reading.text, (Names{"2", "3"}));
  for (int64_t label = 0; label < 4; ++label) EXPECT_EQ(std::ranges::count(news.data->labels, label), 1900);
}

}  // namespace
}  // namespace medley
