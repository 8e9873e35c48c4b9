#include <rapidcheck/gtest.h>

#include "core/schema.h"
#include "formats/arrays/safetensors.h"
#include "support/files.h"

namespace medley {
namespace {

using test::refuses;

Bundle sample() {
  const Array scalar(DType::kInt64, {});
  scalar.values<int64_t>()[0] = -7;
  return {.arrays = {{"scalar", scalar},
                     {"empty", Array(DType::kFloat32, {0, 3})},
                     {"bytes", Array::from<uint8_t>({1, 2, 3})},
                     {"reals", Array::from<double>({0.5, -1})}},
          .notes = {{"step", "train"}}};
}

std::string with_header(const std::string& header, size_t data_bytes) {
  return std::string{static_cast<char>(header.size()), 0, 0, 0, 0, 0, 0, 0} + header + std::string(data_bytes, 2);
}

auto parsing(const std::string& bytes) {
  return [bytes] { parse_safetensors(bytes, "f"); };
}

TEST(Safetensors, ScalarsAndEmptyArraysComeBackUnchanged) {
  const Bundle bundle = parse_safetensors(Safetensors(sample()).joined(), "f");
  EXPECT_EQ(bundle.notes, sample().notes);
  ASSERT_EQ(bundle.arrays.size(), 4U);
  for (const auto& [name, array] : sample().arrays) {
    EXPECT_EQ(bundle.arrays.at(name).describe(), array.describe());
    EXPECT_TRUE(std::ranges::equal(bundle.arrays.at(name).bytes(), array.bytes())) << name;
  }
}

TEST(Safetensors, AViewKeepsItsBytesAndCopiesOnlyWhatIsMisaligned) {
  std::string bytes = Safetensors(sample()).joined();
  const auto* last = reinterpret_cast<const std::byte*>(&bytes.back());
  const Bundle viewed = view_safetensors(std::move(bytes), "f");
  EXPECT_EQ(&viewed.arrays.at("bytes").bytes().back(), last);
  EXPECT_EQ(Safetensors(viewed).joined(), Safetensors(sample()).joined());

  const std::string odd = R"({"x":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})";
  ASSERT_NE(odd.size() % 8, 0U);
  const Array moved = view_safetensors(with_header(odd, 8), "f").arrays.at("x");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(moved.bytes().data()) % 8, 0U);
  EXPECT_EQ(moved.values<int64_t>()[0], 0x0202020202020202);
  EXPECT_THAT([&] { view_safetensors(with_header(odd, 7), "f"); }, refuses("cut off"));
}

TEST(Safetensors, WritesTheDocumentedLayout) {
  EXPECT_EQ(Safetensors({.arrays = {{"a", Array::from<uint8_t>({2, 2})}}}).joined(),
            with_header(R"({"a":{"data_offsets":[0,2],"dtype":"U8","shape":[2]}}   )", 2));
}

TEST(Safetensors, HeadersThatLieAreRefusedBeforeAllocating) {
  EXPECT_THAT(parsing(std::string(16, '\xFF')), refuses("f is not", "header claims"));
  EXPECT_THAT(parsing(with_header(R"({"a":{"dtype":"F32","shape":[9999999999,9999999999],"data_offsets":[0,4]}})", 4)),
              refuses("do not fit"));
  EXPECT_THAT(parsing(with_header(R"({"a":{"dtype":"U8","shape":[99999999999],"data_offsets":[0,99999999999]}})", 4)),
              refuses("cut off"));
  EXPECT_THAT(parsing(with_header(R"({"a":{"dtype":"U8","shape":[-1],"data_offsets":[0,1]}})", 1)), refuses("[-1]"));
  EXPECT_THAT(parsing(with_header(R"({"a":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}})", 1)), refuses("boolean"));
  EXPECT_THAT(parsing(with_header("{}", 1)), refuses("follow"));
}

TEST(Safetensors, EveryPrefixIsRefused) {
  const std::string bytes = Safetensors(sample()).joined();
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_THAT(parsing(bytes.substr(0, size)), refuses("f is not"));
}

RC_GTEST_PROP(Safetensors, ADamagedByteIsRefusedOrReadWithinBounds, (char byte)) {
  std::string bytes = Safetensors(sample()).joined();
  bytes[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()))] = byte;
  try {
    size_t total = 0;
    for (const auto& [name, array] : parse_safetensors(bytes, "f").arrays) total += array.bytes().size();
    RC_ASSERT(total == 27U);
  } catch (const InputError& error) {
    RC_ASSERT(std::string_view(error.what()).starts_with("f is not valid"));
  }
}

TEST(Schema, NamesWhoSentWhatAndWhatWasExpected) {
  const Schema schema{{"means", Content::kPrototypes, DType::kFloat32, {up_to(10), 512}},
                      {"labels", Content::kLabels, DType::kInt64, {up_to(10)}}};
  const auto sending = [&](const Arrays& message) {
    return [&schema, message] { check_message(message, schema, "fedgh/train: client 7"); };
  };
  const auto means = [](const Shape& shape) { return std::pair("means", Array(DType::kFloat32, shape)); };
  const auto labels = [](int64_t rows) { return std::pair("labels", Array(DType::kInt64, {rows})); };

  EXPECT_NO_THROW(sending({means({3, 512}), labels(3)})());
  EXPECT_NO_THROW(sending({means({0, 512}), labels(0)})());
  EXPECT_THAT(sending({means({10, 256}), labels(10)}),
              refuses<RunError>(
                  R"(fedgh/train: client 7 sent "means" as float32[10, 256]; the schema says float32[≤10, 512])"));
  EXPECT_THAT(sending({means({11, 512}), labels(11)}), refuses<RunError>("float32[11, 512]"));
  EXPECT_THAT(sending({means({3, 512}), labels(2)}), refuses<RunError>("2 rows"));
  EXPECT_THAT(sending({means({3, 512})}), refuses<RunError>("left out \"labels\""));
  EXPECT_THAT(sending({means({3, 512}), {"labels", Array(DType::kFloat32, {3})}}), refuses<RunError>("float32[3]"));
  EXPECT_THAT(sending({means({3, 512}), labels(3), {"x", Array()}}), refuses<RunError>("does not declare"));
}

}  // namespace
}  // namespace medley
