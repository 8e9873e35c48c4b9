// Where the process computes. On a GPU, every tensor that model/tensor.h makes is there, so no method need know.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/StreamGuard.h>

#include <memory>
#include <string>

namespace medley {

class Pass;

enum class Precision : uint8_t { kFloat32, kBfloat16 };

/// Moves all later work to a GPU. Processes that share a machine give their rank on it, and take the GPUs in turn.
/// Throws InputError if there is none.
void use_gpu(int local_rank = 0);
void use_cpu();
bool on_gpu();
c10::Device compute_device();

/// Sets the type that convolutions and matrix products compute in. Weights stay float32.
void set_precision(Precision precision);
Precision precision();
/// A pass of the torch executor that follows that setting, and whose outputs are float32.
std::unique_ptr<Pass> in_precision(std::unique_ptr<Pass> pass);

/// While this exists, the thread's GPU work goes to a client's own stream, so clients overlap. It waits for that work
/// when it ends. A client always has the same stream, so its memory is never reused while another still reads it.
class ClientLane {
 public:
  explicit ClientLane(int client);
  ClientLane(const ClientLane&) = delete;
  ClientLane& operator=(const ClientLane&) = delete;
  ~ClientLane();

 private:
  c10::OptionalStreamGuard guard_;
};

/// Returns once the GPU has done what this thread has asked of it.
void wait_for_device();

}  // namespace medley
