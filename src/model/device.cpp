#include "model/device.h"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <c10/core/AutogradState.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <exception>
#include <vector>

#include "core/error.h"
#include "model/model.h"

namespace medley {
namespace {

// These are set before any worker starts.
c10::Device device = at::kCPU;
std::vector<c10::Stream> lanes;
Precision chosen_precision = Precision::kFloat32;

class Autocast {
 public:
  Autocast() {
    at::autocast::set_autocast_dtype(device.type(), at::kBFloat16);
    at::autocast::set_autocast_cache_enabled(false);  // The weights change between passes.
    at::autocast::set_autocast_enabled(device.type(), true);
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() { at::autocast::set_autocast_enabled(device.type(), false); }
};

class Bfloat16Pass : public Pass {
 public:
  explicit Bfloat16Pass(std::unique_ptr<Pass> inner) : inner_(std::move(inner)) {}

  Output forward(const Tensor& inputs) override {
    const Autocast autocast;
    const Output output = inner_->forward(inputs);
    return {.features = output.features.to(at::kFloat), .logits = output.logits.to(at::kFloat)};
  }
  std::vector<Tensor> propagate() override { return inner_->propagate(); }

 private:
  std::unique_ptr<Pass> inner_;
};

}  // namespace

void use_gpu(int local_rank) {
  if (!at::hasCUDA()) {
    throw InputError("--device cuda: {}. See docs/scaling.md",
                     c10::impl::hasDeviceGuardImpl(at::kCUDA)
                         ? "no GPU was found; check the driver and CUDA_VISIBLE_DEVICES"
                         : "this build of medley has no CUDA");
  }
  const c10::impl::VirtualGuardImpl cuda(at::kCUDA);
  device = {at::kCUDA, static_cast<c10::DeviceIndex>(local_rank % cuda.deviceCount())};
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::globalContext().setAllowTF32CuDNN(false);  // "fp32" means what it says.
  cuda.setDevice(device);
  constexpr int kLanes = 32;  // the size of libtorch's pool
  lanes.clear();
  for (int lane = 0; lane < kLanes; ++lane) lanes.push_back(cuda.getStreamFromGlobalPool(device));
}

void use_cpu() { device = at::kCPU; }

bool on_gpu() { return device.is_cuda(); }

c10::Device compute_device() { return device; }

void set_precision(Precision precision) { chosen_precision = precision; }

Precision precision() { return chosen_precision; }

std::unique_ptr<Pass> in_precision(std::unique_ptr<Pass> pass) {
  if (chosen_precision == Precision::kFloat32) return pass;
  return std::make_unique<Bfloat16Pass>(std::move(pass));
}

ClientLane::ClientLane(int client) {
  if (!on_gpu()) return;
  // Otherwise all clients' backward passes would queue for autograd's one thread for the GPU.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  guard_.reset_stream(lanes[client % lanes.size()]);
}

ClientLane::~ClientLane() {
  try {
    wait_for_device();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUDA's errors stay, and the next call throws it
  }
}

void wait_for_device() {
  if (on_gpu()) c10::impl::VirtualGuardImpl(at::kCUDA).getStream(device).synchronize();
}

}  // namespace medley
