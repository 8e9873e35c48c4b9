#include "formats/arrays/npy.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <ranges>

#include "core/text.h"
#include "formats/limits.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr size_t kMaxAxes = 8;
constexpr int64_t kMaxNpyHeaderBytes = 65'535;

uint64_t bits_at(const char* at, int64_t size, bool big_endian) {
  uint64_t bits = 0;
  for (int64_t i = 0; i < size; ++i) bits = bits << 8U | static_cast<unsigned char>(at[big_endian ? i : size - 1 - i]);
  return bits;
}

double from_half(uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10U & 0x1FU);
  const auto fraction = static_cast<double>(bits & 0x3FFU);
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1F) size = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  return (bits & 0x8000U) != 0 ? -size : size;
}

int64_t signed_from(uint64_t bits, int64_t size) {
  const auto unused = static_cast<unsigned>(64 - 8 * size);
  return static_cast<int64_t>(bits << unused) >> unused;
}

double value_at(const Npy& array, int64_t position) {
  const uint64_t bits = bits_at(array.bytes.data() + position * array.item, array.item, array.big_endian);
  if (array.kind == 'b') return bits != 0 ? 1 : 0;
  if (array.kind == 'u') return static_cast<double>(bits);
  if (array.kind == 'i') return static_cast<double>(signed_from(bits, array.item));
  if (array.item == 2) return from_half(bits);
  return array.item == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
}

template <class T>
T held_to(double value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr double kMost = std::is_same_v<T, uint8_t> ? 255 : 0x1p62;
    return std::isnan(value) ? T{} : static_cast<T>(std::clamp(value, std::is_signed_v<T> ? -kMost : 0, kMost));
  } else {
    return static_cast<T>(value);
  }
}

// Walks the result in order, like an odometer, while `strides` keep the place in what was stored.
template <class T>
void fill(const Npy& from, const Shape& strides, const Array& to) {
  const Shape& shape = to.shape();
  Shape index(shape.size());
  int64_t position = 0;
  for (T& value : to.values<T>()) {
    value = held_to<T>(value_at(from, position));
    for (size_t axis = shape.size(); axis-- > 0;) {
      position += strides[axis];
      if (++index[axis] < shape[axis]) break;
      position -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

// NumPy pads its strings with zeros.
std::string from_utf32(std::string_view bytes, bool big_endian) {
  const std::string text = decode_text(std::string(big_endian ? "\0\0\xFE\xFF" : "\xFF\xFE\0\0", 4) += bytes);
  return text.substr(0, text.find('\0'));
}

// What follows a key in the header, which is a Python dict written out.
std::string_view entry_of(std::string_view header, std::string_view key) {
  const size_t at = std::min(header.find(fmt::format("'{}'", key)), header.find(fmt::format("\"{}\"", key)));
  const size_t value = at == std::string_view::npos ? at : header.find_first_not_of(": ", at + key.size() + 2);
  if (value == std::string_view::npos) throw InputError("its NPY header has no {}", key);
  return header.substr(value);
}

Shape shape_in(std::string_view entry) {
  const size_t close = entry.find(')');
  if (!entry.starts_with('(') || close == std::string_view::npos) throw InputError("its NPY header has no shape");
  Shape shape;
  for (const auto part : std::views::split(entry.substr(1, close - 1), ',')) {
    std::string digits(part.begin(), part.end());
    std::erase_if(digits, [](char c) { return c == ' ' || c == 'L'; });  // Python 2 wrote 3L
    if (digits.empty()) continue;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), shape.emplace_back());
    if (error != std::errc() || *end != 0 || shape.back() < 0) throw InputError("its NPY header has a damaged shape");
  }
  return shape;
}

}  // namespace

void Npy::set_type(std::string_view code) {
  if (code.size() >= 2 && code[1] == 'O') {
    throw InputError("it holds pickled Python objects, which are not training data. Save plain numbers or strings");
  }
  int size = 0;
  if (code.size() > 2) std::from_chars(&code[2], code.data() + code.size(), size);
  kind = code.size() > 2 ? code[1] : '?';
  big_endian = code.starts_with('>');
  item = int64_t{size} * (kind == 'U' ? 4 : 1);
  const bool number = kind == 'b' || kind == 'i' || kind == 'u' || (kind == 'f' && size > 1);
  if (size < 1 || !(is_text() || (number && size <= 8 && std::has_single_bit(static_cast<unsigned>(size)))))
    throw InputError("it has the NumPy type {:.20}; booleans, whole numbers, float16 to float64 and strings are read",
                     code);
}

Array Npy::numbers(DType dtype, std::vector<size_t> axes) const {
  if (is_text()) throw InputError("it holds strings where numbers are needed");
  if (count_of(shape) > kMaxDataBytes / bytes_per_value(dtype))
    throw InputError("it would take more than the limit of {}", human_bytes(kMaxDataBytes));
  if (axes.empty()) {
    axes.resize(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  Shape sides;
  Shape strides;
  for (const size_t axis : axes) {
    const auto side = shape.begin() + static_cast<ptrdiff_t>(axis);
    sides.push_back(*side);
    strides.push_back(count_of(column_major ? Shape(shape.begin(), side) : Shape(side + 1, shape.end())));
  }
  Array array(dtype, sides);
  if (dtype == DType::kUint8) fill<uint8_t>(*this, strides, array);
  if (dtype == DType::kInt64) fill<int64_t>(*this, strides, array);
  if (dtype == DType::kFloat32) fill<float>(*this, strides, array);
  if (dtype == DType::kFloat64) fill<double>(*this, strides, array);
  return array;
}

Names Npy::texts() const {
  Names all(count_of(shape));
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    const std::string_view value = bytes.substr(i * item, item);
    if (is_text()) {
      all[i] = kind == 'U' ? from_utf32(value, big_endian) : decode_text(value.substr(0, value.find('\0')));
    } else if (kind == 'i' || kind == 'u') {
      const uint64_t bits = bits_at(&value.front(), item, big_endian);
      all[i] = kind == 'i' ? fmt::to_string(signed_from(bits, item)) : fmt::to_string(bits);
    } else {
      const double number = value_at(*this, i);
      all[i] = item < 8 ? fmt::to_string(static_cast<float>(number)) : fmt::to_string(number);
    }
  }
  if (!column_major || shape.size() != 2) return all;
  Names by_rows(all.size());
  for (int64_t i = 0; i < std::ssize(all); ++i) by_rows[i % shape[0] * shape[1] + i / shape[0]] = std::move(all[i]);
  return by_rows;
}

std::string read_npy_header(const ByteSource& read) {
  const std::string start = read(8);
  if (!start.starts_with("\x93NUMPY") || start.size() < 8) throw InputError("it does not hold an NPY file");
  if (start[6] < 1 || start[6] > 3) throw InputError("it is of NPY version {:d}, and 1 to 3 are read", start[6]);
  const std::string length = read(start[6] == 1 ? 2 : 4);
  const auto size = static_cast<int64_t>(bits_at(length.data(), std::ssize(length), false));
  if (size > kMaxNpyHeaderBytes)
    throw InputError("its NPY header is longer than the limit of {} bytes", kMaxNpyHeaderBytes);
  std::string header = read(size);
  if (size == 0 || std::ssize(header) < size) throw InputError("its NPY header is cut off");
  return header;
}

Npy read_npy(const ByteSource& read) {
  const std::string header = read_npy_header(read);
  const std::string_view type = entry_of(header, "descr");
  if (type.starts_with('['))
    throw InputError("it holds a structured array, which is not training data. Save each field as an array, or a CSV");
  Npy array{.shape = shape_in(entry_of(header, "shape"))};
  array.set_type(type.substr(1, type.find(type.front(), 1) - 1));
  const std::string_view order = entry_of(header, "fortran_order");
  array.column_major = order.starts_with("True");
  if (!array.column_major && !order.starts_with("False")) throw InputError("its NPY header has a damaged order");
  const int64_t size = count_of({count_of(array.shape), array.item});
  if (array.shape.size() > kMaxAxes || size > kMaxDataBytes) {
    throw InputError("it claims the shape {}; the limits are {} axes and {}", array.shape, kMaxAxes,
                     human_bytes(kMaxDataBytes));
  }
  if (array.shape.size() > 1 && count_of({array.shape.begin() + 1, array.shape.end()}) > kMaxSampleValues) {
    throw InputError("it has the shape {}, and the limit is {} values a sample", array.shape,
                     with_commas(kMaxSampleValues));
  }
  array.owner = std::make_shared<std::string>(read(size + 1));
  array.bytes = *array.owner;
  if (std::ssize(array.bytes) > size) throw InputError("it is longer than its shape {} allows", array.shape);
  if (std::ssize(array.bytes) < size) {
    throw InputError("it is cut off: the shape {} needs {} bytes and it holds {}", array.shape, with_commas(size),
                     with_commas(std::ssize(array.bytes)));
  }
  return array;
}

}  // namespace medley
