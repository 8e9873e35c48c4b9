// A record lists its fields once, in a function fields(Fields&, Record&), which serves both for writing and for
// reading.
#pragma once

#include "core/versioned.h"
#include "medley/results.h"

namespace medley {

class Fields;

template <class T>
concept IsRecord = requires(Fields& visitor, T& record) { fields(visitor, record); };

/// The keys of one JSON object. One that a file lacks, as an earlier release's may, leaves its member as it is.
class Fields {
 public:
  template <class T>
  static Json written(const T& value) {
    Json json;
    write(value, json);
    return json;
  }
  /// Throws Json::exception if an entry has another type.
  template <class T>
  static T read(const Json& json) {
    T value{};
    read(json, value);
    return value;
  }

  template <class T>
  Fields& operator()(const std::string& key, T& member) {
    return when(true, key, member);
  }
  /// The same for a key that is written only if `wanted`.
  template <class T>
  Fields& when(bool wanted, const std::string& key, T& member) {
    if (out_ != nullptr && wanted) write(member, (*out_)[key]);
    if (in_ != nullptr && in_->contains(key)) read((*in_)[key], member);
    return *this;
  }
  /// The same for a key that every release has written.
  template <class T>
  Fields& required(const std::string& key, T& member) {
    if (in_ != nullptr) in_->at(key);
    return (*this)(key, member);
  }

 private:
  Fields(const Json* in, Json* out) : in_(in), out_(out) {}

  template <class T>
  static void write(const T& value, Json& json) {
    if constexpr (IsRecord<T>) {
      Fields visitor(nullptr, &(json = Json::object()));
      fields(visitor, const_cast<T&>(value));  // A writer changes nothing.
    } else {
      json = value;
    }
  }
  template <class T>
  static void write(const std::optional<T>& value, Json& json) {
    if (value) write(*value, json);
  }
  template <class T>
  static void write(const std::vector<T>& values, Json& json) {
    json = Json::array();
    for (const T& value : values) write(value, json.emplace_back());
  }
  template <class T>
  static void write(const Named<T>& values, Json& json) {
    json = Json::object();
    for (const auto& [name, value] : values) write(value, json[name]);
  }
  /// A number, a list, or a list of lists.
  static void write(const Array& array, Json& json);

  template <class T>
  static void read(const Json& json, T& value) {
    if constexpr (IsRecord<T>) {
      if (!json.is_null()) json.get_ref<const Json::object_t&>();
      Fields visitor(&json, nullptr);
      fields(visitor, value);
    } else {
      json.get_to(value);
    }
  }
  template <class T>
  static void read(const Json& json, std::optional<T>& value) {
    if (!json.is_null()) read(json, value.emplace());
  }
  template <class T>
  static void read(const Json& json, std::vector<T>& values) {
    if (json.is_null()) return;
    for (const Json& entry : json.get_ref<const Json::array_t&>()) read(entry, values.emplace_back());
  }
  template <class T>
  static void read(const Json& json, Named<T>& values) {
    if (json.is_null()) return;
    for (const auto& [name, entry] : json.get_ref<const Json::object_t&>())
      read(entry, values.emplace_back(name, T()).second);
  }
  static void read(const Json& json, Array& array);

  const Json* in_;
  Json* out_;
};

}  // namespace medley
