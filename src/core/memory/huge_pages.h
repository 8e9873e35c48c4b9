// Memory for large arrays. They are mostly weights, which every training step sweeps twice, and huge pages spare those
// sweeps a miss in the address cache every 4 KiB.
#pragma once

#include <cstddef>
#include <memory>

namespace medley {

inline constexpr size_t kHugePage = size_t{2} << 20U;

/// A block that begins on a huge page, and is not initialised. The last few that were freed are used again, since the
/// system would have to map and zero each anew. All others go back to it.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

inline constexpr size_t kLeastRecycled = 2 * kHugePage;

/// The same for memory that each phase of training takes and gives back, and that is at least kLeastRecycled long. All
/// of its pages are kept for the next such call, whatever its size.
std::shared_ptr<std::byte> allocate_work_pages(size_t bytes);

/// Gives those few back as well.
void release_spare_pages();

}  // namespace medley
