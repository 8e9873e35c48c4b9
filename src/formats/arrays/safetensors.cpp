#include "formats/arrays/safetensors.h"

#include <hwy/base.h>

#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "medley/errors.h"

namespace medley {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors values are little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr std::string_view kNotesKey = "__metadata__";
constexpr std::array<std::string_view, 5> kTypeCodes{"BOOL", "U8", "I64", "F32", "F64"};  // in DType's order

enum class Half : uint8_t { kNo, kFloat16, kBfloat16 };

struct Entry {
  std::string name;
  Half half;
  DType dtype;
  Shape shape;
  std::pair<uint64_t, uint64_t> range;
};

Entry parse_entry(const std::string& name, const nlohmann::json& entry) {
  const auto code = entry.at("dtype").get<std::string>();
  Half half = code == "F16" ? Half::kFloat16 : Half::kNo;
  if (code == "BF16") half = Half::kBfloat16;
  const auto* known = std::ranges::find(kTypeCodes, half == Half::kNo ? code : "F32");
  if (known == kTypeCodes.end()) throw Error("\"{}\" has the unsupported type {}", name, code);
  auto shape = entry.at("shape").get<Shape>();
  if (std::ranges::any_of(shape, [](int64_t side) { return side < 0; })) {
    throw Error("\"{}\" has the shape {}", name, shape);
  }
  return {.name = name,
          .half = half,
          .dtype = static_cast<DType>(known - kTypeCodes.begin()),
          .shape = std::move(shape),
          .range = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>()};
}

void widen(const char* from, Half half, std::span<float> to) {
  for (float& value : to) {
    uint16_t bits = 0;
    std::memcpy(&bits, from, sizeof bits);
    from += sizeof bits;
    value = half == Half::kFloat16 ? hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(bits))
                                   : std::bit_cast<float>(uint32_t{bits} << 16U);
  }
}

// `owner`, if there is one, holds the bytes.
Array array_at(const char* from, const Entry& entry, const std::shared_ptr<std::string>& owner) {
  if (owner && entry.half == Half::kNo && reinterpret_cast<uintptr_t>(from) % bytes_per_value(entry.dtype) == 0) {
    return {entry.dtype, entry.shape, {owner, reinterpret_cast<std::byte*>(owner->data() + (from - owner->data()))}};
  }
  Array array(entry.dtype, entry.shape);
  if (entry.half == Half::kNo) {
    std::memcpy(array.bytes().data(), from, array.bytes().size());
  } else {
    widen(from, entry.half, array.values<float>());
  }
  return array;
}

Bundle parse(std::string_view bytes, const std::shared_ptr<std::string>& owner) {
  uint64_t length = 0;
  if (bytes.size() < kLengthBytes) throw Error("it is cut off");
  std::memcpy(&length, bytes.data(), kLengthBytes);
  bytes.remove_prefix(kLengthBytes);
  if (length > std::min(kMaxHeaderBytes, bytes.size())) throw Error("its header claims {} bytes", length);
  const auto header = nlohmann::json::parse(bytes.substr(0, length));
  if (!header.is_object()) throw Error("its header is not a JSON object");
  bytes.remove_prefix(length);

  Bundle bundle;
  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name == kNotesKey) {
      entry.get_to(bundle.notes);
    } else {
      entries.push_back(parse_entry(name, entry));
    }
  }
  // The arrays must tile the data exactly, so together they never take more than twice the input's memory.
  std::ranges::sort(entries, {}, &Entry::range);
  uint64_t at = 0;
  for (const Entry& entry : entries) {
    const auto size =
        static_cast<uint64_t>(count_of(entry.shape) * (entry.half == Half::kNo ? bytes_per_value(entry.dtype) : 2));
    if (entry.range != std::pair(at, at + size)) throw Error("the offsets of \"{}\" do not fit its shape", entry.name);
    if (at + size > bytes.size()) throw Error("it is cut off inside \"{}\"", entry.name);
    const Array array = array_at(bytes.data() + at, entry, owner);
    if (entry.dtype == DType::kBool && std::ranges::any_of(array.bytes(), [](auto b) { return b > std::byte{1}; })) {
      throw Error("\"{}\" holds a boolean that is neither 0 nor 1", entry.name);
    }
    bundle.arrays.emplace(entry.name, array);
    at += size;
  }
  if (at != bytes.size()) throw Error("{} bytes follow its last array", bytes.size() - at);
  return bundle;
}

Bundle parse_named(std::string_view bytes, const std::shared_ptr<std::string>& owner, std::string_view source) {
  try {
    return parse(bytes, owner);
  } catch (const Error& error) {
    throw InputError("{} is not valid safetensors: {}", source, error.what());
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{} is not valid safetensors: its header is malformed ({})", source, error.what());
  }
}

}  // namespace

Safetensors::Safetensors(const Bundle& bundle) {
  // Wide types go first, which keeps every array aligned for readers that map the file.
  std::vector<std::pair<std::string, Array>> ordered(bundle.arrays.begin(), bundle.arrays.end());
  std::ranges::stable_sort(ordered, std::greater{}, [](const auto& e) { return bytes_per_value(e.second.dtype()); });

  auto header = nlohmann::json::object();
  if (!bundle.notes.empty()) header[kNotesKey] = bundle.notes;
  size_t at = 0;
  for (const auto& [name, array] : ordered) {
    const size_t end = at + array.bytes().size();
    header[name] = {{"dtype", kTypeCodes[static_cast<size_t>(array.dtype())]},
                    {"shape", array.shape()},
                    {"data_offsets", {at, end}}};
    arrays_.push_back(array);
    at = end;
  }
  std::string text = header.dump();
  text.append(-text.size() % kLengthBytes, ' ');
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  header_ = std::string(length.begin(), length.end()) + text;
}

std::vector<std::string_view> Safetensors::pieces() const {
  std::vector<std::string_view> pieces{header_};
  for (const Array& array : arrays_) {
    pieces.emplace_back(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
  }
  return pieces;
}

std::string Safetensors::joined() const {
  size_t size = 0;
  for (const std::string_view piece : pieces()) size += piece.size();
  std::string bytes;
  bytes.reserve(size);
  for (const std::string_view piece : pieces()) bytes += piece;
  return bytes;
}

Bundle parse_safetensors(std::string_view bytes, std::string_view source) {
  return parse_named(bytes, nullptr, source);
}

Bundle view_safetensors(std::string bytes, std::string_view source) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return parse_named(*owner, owner, source);
}

}  // namespace medley
