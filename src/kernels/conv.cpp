// Any convolution, by oneDNN. Primitives are made once for each batch size, and activations stay channels-last.
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "kernels/buffer.h"
#include "kernels/op.h"

namespace medley::kernels {
namespace {

using dnnl::memory;
using Format = memory::format_tag;
using Arguments = std::unordered_map<int, memory>;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

memory::desc floats(const memory::dims& shape, Format format) { return {shape, memory::data_type::f32, format}; }

memory wrap(const memory::desc& layout, const float* data) {
  return {layout, engine(), const_cast<float*>(data)};  // oneDNN takes inputs as mutable too
}

memory wrap(const memory::desc& layout, Buffer& buffer) {
  return wrap(layout, buffer.reserve(static_cast<int64_t>(layout.get_size() / sizeof(float)) + 1));
}

// A primitive with the layouts that it chose.
template <class Primitive>
struct Prepared {
  explicit Prepared(const Primitive::primitive_desc& chosen) : plan(chosen), primitive(chosen) {}

  Primitive::primitive_desc plan;
  Primitive primitive;
};

class Conv : public Op {
 public:
  Conv(const layer::Conv& conv, OpSpec spec) : conv_(conv), spec_(std::move(spec)) {
    const auto [height, width] = conv.window.size;
    const int64_t depth = spec_.input[0] / conv.groups;
    stored_ = conv.groups == 1
                  ? floats({conv.channels, depth, height, width}, Format::oihw)
                  : floats({conv.groups, conv.channels / conv.groups, depth, height, width}, Format::goihw);
    if (conv.bias) bias_ = floats({conv.channels}, Format::x);
  }

  void forward(const Flow& flow) override {
    const auto& step = steps_for(flow.n).forward;
    if (spec_.differentiable || !packed_ || packed_.get_desc() != step.plan.weights_desc()) {
      packed_ = reordered(wrap(stored_, spec_.slots[0].value), wrap(step.plan.weights_desc(), packed_memory_));
    }
    Arguments arguments{{DNNL_ARG_SRC, wrap(step.plan.src_desc(), flow.in[0])},
                        {DNNL_ARG_WEIGHTS, packed_},
                        {DNNL_ARG_DST, wrap(step.plan.dst_desc(), flow.out)}};
    if (conv_.bias) arguments[DNNL_ARG_BIAS] = wrap(bias_, spec_.slots[1].value);
    run(step, std::move(arguments));
  }

  void backward(const Flow& flow) override {
    const Steps& steps = steps_for(flow.n);
    const memory out_gradient = wrap(steps.forward.plan.dst_desc(), flow.out_gradient);
    if (flow.in_gradient[0] != nullptr && steps.data) {
      const auto& plan = steps.data->plan;
      const memory weights =
          plan.weights_desc() == packed_.get_desc()
              ? packed_
              : reordered(wrap(stored_, spec_.slots[0].value), wrap(plan.weights_desc(), shared().first));
      run(*steps.data, {{DNNL_ARG_DIFF_DST, out_gradient},
                        {DNNL_ARG_WEIGHTS, weights},
                        {DNNL_ARG_DIFF_SRC, wrap(plan.diff_src_desc(), flow.in_gradient[0])}});
    }
    if (!steps.weights) return;
    const memory gradient = wrap(steps.weights->plan.diff_weights_desc(), shared().first);
    Arguments arguments{{DNNL_ARG_SRC, wrap(steps.forward.plan.src_desc(), flow.in[0])},
                        {DNNL_ARG_DIFF_DST, out_gradient},
                        {DNNL_ARG_DIFF_WEIGHTS, gradient}};
    if (conv_.bias) arguments[DNNL_ARG_DIFF_BIAS] = wrap(bias_, bias_gradient_);
    run(*steps.weights, std::move(arguments));
    reordered(gradient, wrap(stored_, shared().second));
    spec_.slots[0].apply(shared().second.data());
    if (conv_.bias) spec_.slots[1].apply(bias_gradient_.data());
  }

 private:
  struct Steps {
    Prepared<dnnl::convolution_forward> forward;
    std::optional<Prepared<dnnl::convolution_backward_data>> data;
    std::optional<Prepared<dnnl::convolution_backward_weights>> weights;
  };

  // Memory that is needed only within one call, so all of a worker's convolutions share it.
  struct Shared {
    Buffer first;
    Buffer second;
    Buffer scratchpad;
  };

  static Shared& shared() {
    thread_local Shared buffers;
    return buffers;
  }

  const Steps& steps_for(int64_t n) {
    if (const auto found = steps_.find(n); found != steps_.end()) return found->second;
    const memory::desc in = floats({n, spec_.input[0], spec_.input[1], spec_.input[2]}, Format::nhwc);
    const memory::desc out = floats({n, spec_.output[0], spec_.output[1], spec_.output[2]}, Format::nhwc);
    const memory::desc weights = floats(stored_.get_dims(), Format::any);
    const memory::dims stride{conv_.window.stride.h, conv_.window.stride.w};
    const memory::dims padding{conv_.window.padding.h, conv_.window.padding.w};
    const memory::dims gaps{conv_.dilation.h - 1, conv_.dilation.w - 1};
    const auto direct = dnnl::algorithm::convolution_direct;
    const auto pass = spec_.differentiable ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);

    const dnnl::convolution_forward::primitive_desc forward(engine(), pass, direct, in, weights, bias_, out, stride,
                                                            gaps, padding, padding, attributes);
    Steps steps{.forward = Prepared<dnnl::convolution_forward>(forward)};
    if (spec_.differentiable) {
      steps.data.emplace(dnnl::convolution_backward_data::primitive_desc(engine(), direct, in, weights, out, stride,
                                                                         gaps, padding, padding, forward, attributes));
      steps.weights.emplace(dnnl::convolution_backward_weights::primitive_desc(
          engine(), direct, in, weights, bias_, out, stride, gaps, padding, padding, forward, attributes));
    }
    return steps_.emplace(n, std::move(steps)).first->second;
  }

  memory reordered(memory from, memory to) {
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
    return to;
  }

  template <class Primitive>
  void run(const Prepared<Primitive>& step, Arguments arguments) {
    arguments[DNNL_ARG_SCRATCHPAD] = wrap(step.plan.scratchpad_desc(), shared().scratchpad);
    step.primitive.execute(stream_, arguments);
    stream_.wait();
  }

  layer::Conv conv_;
  OpSpec spec_;
  memory::desc stored_;
  memory::desc bias_;
  dnnl::stream stream_{engine()};
  std::map<int64_t, Steps> steps_;
  memory packed_;
  Buffer packed_memory_;
  Buffer bias_gradient_;
};

}  // namespace

std::unique_ptr<Op> make_op(const layer::Conv& conv, const OpSpec& spec) { return std::make_unique<Conv>(conv, spec); }

}  // namespace medley::kernels
