#include "medley/config.h"

#include "support/files.h"

namespace medley {
namespace {

using test::refuses;

enum class Colour : uint8_t { kRed, kGreen };

const Option<int64_t> kRounds{"rounds", 20, "", between(1, 100)};
const Option<double> kRate{"train.rate", 0.01, "", above(0)};
const Option<bool> kShuffle{"train.shuffle", true, ""};
const Option<std::string> kPath{"data.path", std::nullopt, ""};
const Option<Names> kList{"model.list", std::nullopt, "", one_of({"cnn4", "resnet18"})};
const Choice<Colour> kColour{"method.paint.colour", {{"red", Colour::kRed}, {"green", Colour::kGreen}}, ""};

class ConfigFile : public testing::Test {
 protected:
  Config read(const std::string& toml) const {
    Config config({kRounds, kRate, kShuffle, kPath, kList, kColour});
    config.read(scratch.write("in/c.toml", toml));
    return config;
  }

  auto reading(const std::string& toml) const {
    return [this, toml] { read(toml); };
  }

  test::Scratch scratch;
};

TEST_F(ConfigFile, ValuesAndDefaults) {
  const Config config = read("rounds = 5.0\n[train]\nrate = 1\n[method.paint]\ncolour = 'Green'\n");
  EXPECT_EQ(config[kRounds], 5);
  EXPECT_EQ(config[kRate], 1.0);
  EXPECT_EQ(config[kColour], Colour::kGreen);
  EXPECT_TRUE(config[kShuffle]);
  EXPECT_FALSE(config.given(kShuffle));
}

TEST_F(ConfigFile, ErrorsNameTheLineTheKeyAndTheNearestChoice) {
  EXPECT_THAT(reading("[train]\n\nraet = 1"), refuses("c.toml:3", "train.raet", "\"train.rate\""));
  EXPECT_THAT(reading("[trian]\nrate = 1"), refuses("c.toml:2", "\"train.rate\""));
  EXPECT_THAT(reading("[train]\nrounds = 1"), refuses("train.rounds", "mean \"rounds\""));
  EXPECT_THAT(reading("[nothing]"), refuses("c.toml:1", "nothing"));
  EXPECT_THAT(reading("data = 'x'"), refuses("\"data.path\""));
  EXPECT_THAT(reading("rounds = '3'"), refuses("c.toml:1", "rounds", "whole number", "the text \"3\""));
  EXPECT_THAT(reading("rounds = 2.5"), refuses("whole number"));
  EXPECT_THAT(reading("rounds = 101"), refuses("from 1 to 100", "101"));
  EXPECT_THAT(reading("rounds = 2026-01-01"), refuses("rounds must be"));
  EXPECT_THAT(reading("train.rate = 0"), refuses("above 0"));
  EXPECT_THAT(reading("train.rate = nan"), refuses("nan"));
  EXPECT_THAT(reading("train.rate = inf"), refuses("inf"));
  EXPECT_THAT(reading("train.shuffle = 'False'"), refuses("true or false"));
  EXPECT_THAT(reading("model.list = ['cnn4', 'resnet81']"), refuses("resnet81", "mean \"resnet18\""));
  EXPECT_THAT(reading("model.list = [4]"), refuses("a list of"));
}

TEST_F(ConfigFile, SyntaxErrorsNameTheLineAndALikelyCause) {
  EXPECT_THAT(reading("rounds = 1\nrounds = 2"), refuses("c.toml:2"));
  EXPECT_THAT(reading("data.path = “x”"), refuses("c.toml:1", "straight quotes"));
  EXPECT_THAT(reading(R"(data.path = "C:\data")"), refuses("single quotes"));
  EXPECT_THAT(reading("train.rate = 0,01"), refuses("with a point"));
  EXPECT_THAT(reading("data.path = mnist"), refuses("needs quotes"));
}

TEST_F(ConfigFile, ReadsFilesAsEditorsSaveThem) {
  const std::string latin1 = "rounds = 7\r\ndata.path = \"caf\xE9\"\r\n";
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : latin1) {
    little += {c, 0};
    big += {0, c};
  }
  for (const std::string& text : {latin1, little, big, std::string("\xEF\xBB\xBFrounds = 7\rdata.path = \"café\"")}) {
    const Config config = read(text);
    EXPECT_EQ(config[kRounds], 7);
    EXPECT_EQ(config[kPath], "café");
  }
}

TEST_F(ConfigFile, RefusesWhatIsPastItsLimits) {
  EXPECT_THAT(reading(std::string(2'000'000, '#')), refuses("limit of 1.0 MiB"));
  std::string key;
  for (int i = 0; i < 100'000; ++i) key += "a.";
  EXPECT_THAT(reading(key + "a = 1"), refuses("c.toml:1"));
  EXPECT_THAT(reading("rounds = " + std::string(100'000, '[')), refuses("c.toml:1"));
}

TEST_F(ConfigFile, AssignmentsBeatTheFileWhichBeatsWhatIsFilledIn) {
  Config config = read("rounds = 5\ntrain.rate = 0.5");
  config.assign("rounds=6");
  config.assign("model.list=cnn4,resnet18");
  config.assign("data.path=2024");
  config.fill("rounds = 7\ntrain.rate = 0.7\ntrain.shuffle = false", "preset");
  EXPECT_EQ(config[kRounds], 6);
  EXPECT_EQ(config[kRate], 0.5);
  EXPECT_FALSE(config[kShuffle]);
  EXPECT_EQ(config[kList], (Names{"cnn4", "resnet18"}));
  EXPECT_EQ(config[kPath], "2024");
  EXPECT_THAT([&] { config.assign("rounds"); }, refuses("KEY=VALUE"));
  EXPECT_THAT([&] { config.assign("rounds=many"); }, refuses("--set rounds=many", "whole number"));
  EXPECT_THAT([&] { config.refuse(kRate, "too high"); }, refuses("c.toml:2: train.rate = 0.5: too high"));
}

TEST_F(ConfigFile, APathStartsFromWhereItWasGiven) {
  Config config = read("data.path = '../x'");
  EXPECT_EQ(config.path_of(kPath), scratch / "x");
  config.assign("data.path=y");
  EXPECT_EQ(config.path_of(kPath), fs::current_path() / "y");
}

TEST_F(ConfigFile, WhatIsWrittenReadsBackTheSame) {
  Config config = read("train.rate = 1e-7\nmodel.list = 'cnn4'");
  config.set(kPath, "a \"b\"\\\n\x01é");
  const Config again = read(config.to_toml([](const Declaration&) { return true; }));
  EXPECT_THAT(again.differences(config), testing::IsEmpty());
  EXPECT_THAT(again.differences(read("")), testing::ElementsAre("train.rate", "data.path", "model.list"));
}

}  // namespace
}  // namespace medley
