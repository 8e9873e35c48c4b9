#include "formats/arrays/pickle.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "medley/errors.h"

namespace medley {
namespace {

using Kind = Pickle::Kind;
using Object = Pickle::Object;

// Two numeric arrays take about a hundred. A text takes one, and the texts share one for each token id.
constexpr size_t kMaxObjects = 1'000'000;
constexpr int kMaxInstructions = 100'000'000;

// NOLINTNEXTLINE(performance-enum-size): the type is that of the byte
enum Opcode : uint8_t {
  kMark = 0x28,
  kEmptyTuple = 0x29,
  kStop = 0x2E,
  kBinBytes = 0x42,
  kShortBinBytes = 0x43,
  kBinInt = 0x4A,
  kBinInt1 = 0x4B,
  kBinInt2 = 0x4D,
  kNoneValue = 0x4E,
  kReduce = 0x52,
  kBinUnicode = 0x58,
  kEmptyList = 0x5D,
  kAppend = 0x61,
  kBuild = 0x62,
  kGlobal = 0x63,
  kAppends = 0x65,
  kBinGet = 0x68,
  kLongBinGet = 0x6A,
  kBinPut = 0x71,
  kLongBinPut = 0x72,
  kSetItem = 0x73,
  kTuple = 0x74,
  kSetItems = 0x75,
  kEmptyDict = 0x7D,
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kShortBinUnicode = 0x8C,
  kBinBytes8 = 0x8E,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

[[noreturn]] void malformed() { throw InputError("its pickle is not laid out as NumPy writes one"); }

class Machine {
 public:
  Machine(std::string_view bytes, std::deque<Object>& objects) : bytes_(bytes), objects_(objects) {}

  const Object* run() {
    for (int count = 0; count < kMaxInstructions && objects_.size() < kMaxObjects; ++count) {
      const auto opcode = static_cast<Opcode>(read<uint8_t>());
      if (opcode == kStop) return pop();
      execute(opcode);
    }
    throw InputError("its pickle is past the limit of a million objects or 100 million instructions");
  }

 private:
  void execute(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case kProto: take(1); break;
      case kFrame: take(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kNoneValue: push({}); break;
      case kNewTrue: push_integer(1); break;
      case kNewFalse: push_integer(0); break;
      case kBinInt: push_integer(read<int32_t>()); break;
      case kBinInt1: push_integer(read<uint8_t>()); break;
      case kBinInt2: push_integer(read<uint16_t>()); break;
      case kShortBinBytes: case kShortBinUnicode: push_text(read<uint8_t>()); break;
      case kBinBytes: case kBinUnicode: push_text(read<uint32_t>()); break;
      case kBinBytes8: push_text(read<uint64_t>()); break;
      case kEmptyTuple: case kEmptyList: push_sequence(0); break;
      case kTuple1: case kTuple2: case kTuple3: push_sequence(opcode - kTuple1 + 1); break;
      case kTuple: push_sequence(since_mark()); break;
      case kEmptyDict: push({.kind = Kind::kDict}); break;
      case kAppend: extend(Kind::kSequence, 1); break;
      case kAppends: extend(Kind::kSequence, since_mark()); break;
      case kSetItem: extend(Kind::kDict, 2); break;
      case kSetItems: extend(Kind::kDict, since_mark()); break;
      case kBinPut: remember(read<uint8_t>()); break;
      case kLongBinPut: remember(read<uint32_t>()); break;
      case kMemoize: remember(memo_.size()); break;
      case kBinGet: recall(read<uint8_t>()); break;
      case kLongBinGet: recall(read<uint32_t>()); break;
      case kGlobal: name_from_lines(); break;
      case kStackGlobal: name_from_stack(); break;
      case kReduce: record_call(); break;
      case kBuild: record_state(); break;
      default: throw InputError("its pickle uses the instruction 0x{:02X}, which stored arrays never need", +opcode);
    }
    // clang-format on
  }

  std::string_view take(uint64_t size) {
    if (size > bytes_.size()) throw InputError("its pickle is cut off");
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T read() {
    T value{};
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(bytes_.find('\n'));
    take(1);
    return text;
  }

  Object* top() {
    if (stack_.empty()) malformed();
    return stack_.back();
  }

  Object* pop() {
    Object* object = top();
    stack_.pop_back();
    return object;
  }

  std::vector<Object*> pop(size_t count) {
    if (count > stack_.size()) malformed();
    std::vector<Object*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) malformed();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void push(Object object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }
  void push_integer(int64_t number) {
    Object*& shared = integers_[number];
    if (shared == nullptr) shared = &objects_.emplace_back(Object{.kind = Kind::kInteger, .number = number});
    stack_.push_back(shared);
  }
  void push_text(uint64_t size) { push({.kind = Kind::kText, .text = take(size)}); }
  void push_sequence(size_t count) { push({.kind = Kind::kSequence, .items = pop(count)}); }

  void extend(Kind kind, size_t count) {
    const std::vector<Object*> items = pop(count);
    if (top()->kind != kind) malformed();
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  void remember(size_t slot) {
    if (memo_.size() >= kMaxObjects) malformed();
    memo_[slot] = top();
  }

  void recall(size_t slot) {
    if (!memo_.contains(slot)) malformed();
    stack_.push_back(memo_[slot]);
  }

  void push_name(std::string_view module, std::string_view name) {
    const bool multiarray = module == "numpy.core.multiarray" || module == "numpy._core.multiarray";
    const bool allowed =
        multiarray ? name == "_reconstruct" : module == "numpy" && (name == "ndarray" || name == "dtype");
    if (!allowed) {
      throw InputError("its pickle refers to {:.80}.{:.80}; only NumPy arrays are read, and nothing is executed",
                       module, name);
    }
    push({.kind = Kind::kName, .text = name});
  }

  void name_from_lines() {
    const std::string_view module = line();
    push_name(module, line());
  }

  void name_from_stack() {
    const std::string_view name = pop()->as(Kind::kText).text;
    push_name(pop()->as(Kind::kText).text, name);
  }

  void record_call() {
    const Object& arguments = pop()->as(Kind::kSequence);
    if (arguments.items.size() > 3) malformed();
    push({.kind = Kind::kCall, .text = pop()->as(Kind::kName).text, .items = arguments.items});
  }

  void record_state() {
    Object* state = pop();
    if (top()->kind != Kind::kCall) malformed();
    top()->state = state;
  }

  std::string_view bytes_;
  std::deque<Object>& objects_;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Object*> memo_;
  std::unordered_map<int64_t, Object*> integers_;
};

}  // namespace

const Object& Object::as(Kind wanted) const {
  if (kind != wanted) malformed();
  return *this;
}

const Object& Object::operator[](size_t index) const {
  if (index >= items.size()) malformed();
  return *items[index];
}

Pickle::Pickle(std::string_view bytes) : root_(Machine(bytes, objects_).run()) {}

}  // namespace medley
