#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace medley {

/// A Python pickle read as inert data. Nothing is imported or called: a call is only recorded, with its arguments.
/// The only names allowed are the three that NumPy uses to store an array.
class Pickle {
 public:
  enum class Kind : uint8_t { kNone, kInteger, kText, kSequence, kDict, kName, kCall };

  struct Object {
    Kind kind = Kind::kNone;
    int64_t number = 0;          ///< kInteger; booleans are 0 and 1.
    std::string_view text;       ///< kText: a string or bytes. kName and kCall: "_reconstruct", "ndarray" or "dtype".
    std::vector<Object*> items;  ///< kSequence: the items. kDict: keys and values in turn. kCall: the arguments.
    Object* state = nullptr;     ///< kCall: what BUILD would have set.

    /// This object. Throws InputError if it is of another kind.
    const Object& as(Kind wanted) const;
    /// An item of a sequence or an argument of a call. Throws InputError if there is none.
    const Object& operator[](size_t index) const;
  };

  /// `bytes` must outlive this. Throws InputError, for the caller to name the file in.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;
  ~Pickle() = default;

  const Object& root() const { return *root_; }

 private:
  std::deque<Object> objects_;  // One flat owner, since objects may be nested without bound or refer to themselves.
  const Object* root_;
};

}  // namespace medley
