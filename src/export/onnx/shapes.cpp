#include <numeric>

#include "export/onnx/call.h"

namespace medley::onnx {
namespace {

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

// The sides of the first argument that are named, counted from 0. With none it is all.
Shape axes_in(const Call& c, size_t place) {
  const int64_t rank = c.example(0).dim();
  Shape axes = c.wholes(place);
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  if (!axes.empty()) return axes;
  axes.resize(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::string sliced(const Call& c, const std::string& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
  GraphWriter& w = c.writer();
  return c.op("Slice", {x, w.integers({start}), w.integers({end}), w.integers({axis}), w.integers({step})});
}

std::string reduced(const Call& c, const std::string& type, const std::string& x, size_t axes, size_t keep) {
  const Attributes kept{{"keepdims", c.whole(keep)}};
  if (type == "ReduceSum") return c.op(type, {x, c.writer().integers(axes_in(c, axes))}, kept);
  return c.op(type, {x}, {{"axes", axes_in(c, axes)}, *kept.begin()});
}

Names reduction(const Call& c, const char* type) {
  const bool of_all = c.overload().empty() && c.name() != "amax" && c.name() != "amin";
  constexpr size_t kAbsent = 9;
  return {reduced(c, type, c.operand(0), of_all ? kAbsent : 1, of_all ? kAbsent : 2)};
}

Names extremum(const Call& c, const char* type, const char* place) {
  c.require(c.overload() == "dim");
  return {reduced(c, type, c.operand(0), 1, 2),
          c.op(place, {c.ref(0)}, {{"axis", c.whole(1)}, {"keepdims", c.whole(2)}})};
}

Names variance(const Call& c) {
  c.require(c.overload() == "correction");
  const std::string mean = c.op("ReduceMean", {c.operand(0)}, {{"axes", axes_in(c, 1)}});
  const int64_t count = c.example(0).numel() / c.result().numel();
  return {c.op("Div", {reduced(c, "ReduceSumSquare", c.op("Sub", {c.operand(0), mean}), 1, 3),
                       c.scalar(static_cast<double>(count) - c.number(2, 1))})};
}

Names norm(const Call& c) {
  const double order = c.number(1, 2);
  c.require(order == 1 || order == 2);
  return {reduced(c, order == 1 ? "ReduceL1" : "ReduceL2", c.operand(0), 2, 3)};
}

Names squeezed(const Call& c) {
  Shape axes = axes_in(c, 1);
  std::erase_if(axes, [&](int64_t axis) { return c.example(0).size(axis) != 1; });
  return {axes.empty() ? c.ref(0) : c.op("Squeeze", {c.ref(0), c.writer().integers(axes)})};
}

Names slice(const Call& c) {
  GraphWriter& w = c.writer();
  return {c.op("Slice", {c.ref(0), c.has(2) ? c.sizes(2) : w.integers({0}), c.has(3) ? c.sizes(3) : w.integers({kEnd}),
                         w.integers({c.whole(1)}), w.integers({c.whole(4, 1)})})};
}

Names with_slice_replaced(const Call& c) {
  c.require(c.whole(5, 1) == 1);
  const int64_t axis = c.whole(2);
  return {
      c.op("Concat",
           {sliced(c, c.ref(0), axis, 0, c.whole(3)), c.operand(1), sliced(c, c.ref(0), axis, c.whole(4, kEnd), kEnd)},
           {{"axis", axis}})};
}

Names joined(const Call& c) {
  Names parts;
  for (size_t item = 0; item < c.count(0); ++item) {
    if (c.example(0, item).numel() > 0) parts.push_back(c.operand(0, item));
  }
  return {c.op("Concat", parts, {{"axis", c.whole(1)}})};
}

Names rolled(const Call& c) {
  c.require(c.has(2));
  std::string x = c.ref(0);
  const Shape shifts = c.wholes(1);
  const Shape axes = c.wholes(2);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t cut = -shifts[i] % c.example(0).size(axes[i]);
    if (cut != 0)
      x = c.op("Concat", {sliced(c, x, axes[i], cut, kEnd), sliced(c, x, axes[i], 0, cut)}, {{"axis", axes[i]}});
  }
  return {x};
}

Names flipped(const Call& c) {
  std::string x = c.ref(0);
  for (const int64_t axis : c.wholes(1)) x = sliced(c, x, axis, -1, -kEnd, -1);
  return {x};
}

// PyTorch lists the last side first, and ONNX every beginning before every end.
Names padded(const Call& c, const char* mode) {
  const auto rank = static_cast<size_t>(c.result().dim());
  const Shape given = c.wholes(1);
  Shape pads(2 * rank);
  for (size_t i = 0; i < given.size(); ++i) pads[(i % 2) * rank + rank - 1 - i / 2] = given[i];
  return {c.op("Pad", {c.ref(0), c.writer().integers(pads), c.scalar(c.number(2))}, {{"mode", mode}})};
}

Names indexed(const Call& c) {
  const size_t axis = c.count(1) - 1;
  for (size_t item = 0; item < axis; ++item) c.require(!c.example(1, item).defined());
  c.require(c.example(1, axis).scalar_type() != at::kBool);
  return {c.op("Gather", {c.ref(0), c.ref(1, at::kLong, axis)}, {{"axis", static_cast<int64_t>(axis)}})};
}

Names repeated(const Call& c) {
  Shape front(c.result().dim() - c.example(0).dim());
  std::iota(front.begin(), front.end(), 0);
  return {
      c.op("Tile", {front.empty() ? c.ref(0) : c.op("Unsqueeze", {c.ref(0), c.writer().integers(front)}), c.sizes(1)})};
}

}  // namespace

Translations shape_translations() {
  Translations table{
      {"reshape", [](const Call& c) { return Names{c.op("Reshape", {c.ref(0), c.sizes(1)})}; }},
      {"expand", [](const Call& c) { return Names{c.op("Expand", {c.ref(0), c.sizes(1, 1)})}; }},
      {"permute", [](const Call& c) { return Names{c.op("Transpose", {c.ref(0)}, {{"perm", axes_in(c, 1)}})}; }},
      {"unsqueeze",
       [](const Call& c) { return Names{c.op("Unsqueeze", {c.ref(0), c.writer().integers({c.whole(1)})})}; }},
      {"squeeze", squeezed},
      {"select", [](const Call& c) { return Names{c.op("Gather", {c.ref(0), c.ref(2)}, {{"axis", c.whole(1)}})}; }},
      {"slice", slice},
      {"slice_scatter", with_slice_replaced},
      {"split_with_sizes",
       [](const Call& c) {
         return c.writer().op("Split", {c.ref(0), c.sizes(1)}, {{"axis", c.whole(2)}},
                              static_cast<int>(c.results().size()));
       }},
      {"cat", joined},
      {"roll", rolled},
      {"flip", flipped},
      {"repeat", repeated},
      {"constant_pad_nd", [](const Call& c) { return padded(c, "constant"); }},
      {"embedding", [](const Call& c) { return Names{c.op("Gather", {c.ref(0), c.ref(1, at::kLong)})}; }},
      {"index", indexed},
      {"index_select",
       [](const Call& c) { return Names{c.op("Gather", {c.ref(0), c.ref(2)}, {{"axis", c.whole(1)}})}; }},
      {"gather",
       [](const Call& c) { return Names{c.op("GatherElements", {c.ref(0), c.ref(2)}, {{"axis", c.whole(1)}})}; }},
      {"cumsum", [](const Call& c) { return Names{c.op("CumSum", {c.operand(0), c.ref(1)})}; }},
      {"mean", [](const Call& c) { return reduction(c, "ReduceMean"); }},
      {"sum", [](const Call& c) { return reduction(c, "ReduceSum"); }},
      {"amax", [](const Call& c) { return reduction(c, "ReduceMax"); }},
      {"amin", [](const Call& c) { return reduction(c, "ReduceMin"); }},
      {"max", [](const Call& c) { return extremum(c, "ReduceMax", "ArgMax"); }},
      {"min", [](const Call& c) { return extremum(c, "ReduceMin", "ArgMin"); }},
      {"var", variance},
      {"linalg_vector_norm", norm},
      {"_softmax", [](const Call& c) { return Names{c.op("Softmax", {c.operand(0)}, {{"axis", c.whole(1)}})}; }},
      {"_log_softmax",
       [](const Call& c) { return Names{c.op("LogSoftmax", {c.operand(0)}, {{"axis", c.whole(1)}})}; }}};
  for (const std::string sides : {"1d", "2d", "3d"}) {
    table["reflection_pad" + sides] = [](const Call& c) { return padded(c, "reflect"); };
    table["replication_pad" + sides] = [](const Call& c) { return padded(c, "edge"); };
  }
  return table;
}

}  // namespace medley::onnx
