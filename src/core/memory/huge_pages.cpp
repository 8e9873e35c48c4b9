#include "core/memory/huge_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <new>
#include <ranges>
#include <span>
#include <vector>

namespace medley {
namespace {

using Block = std::span<std::byte>;

constexpr size_t kGrain = size_t{64} << 10U;  // a multiple of every size of page
constexpr size_t kMostSpare = size_t{32} << 20U;

void unmap(Block block) {
  if (!block.empty()) ::munmap(block.data(), block.size());
}

Block map(size_t bytes) {
  void* start = ::mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  const Block all(static_cast<std::byte*>(start), bytes + kHugePage);
  const size_t before = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  unmap(all.first(before));
  unmap(all.subspan(before + bytes));
  const Block block = all.subspan(before, bytes);
  ::madvise(block.data(), block.size(), MADV_HUGEPAGE);
  return block;
}

class Spares {
 public:
  Spares() { blocks_.reserve(kMostSpare / kGrain); }  // Freeing must not allocate.

  // The newest of this size, which may still be in the caches, or an empty block.
  Block take(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(std::views::reverse(blocks_), bytes, &Block::size);
    if (found == blocks_.rend()) return {};
    const Block block = *found;
    blocks_.erase(std::next(found).base());
    bytes_ -= bytes;
    return block;
  }

  void give(Block block) {
    if (block.size() > kMostSpare / 2) return unmap(block);
    const std::scoped_lock lock(mutex_);
    shrink_to(kMostSpare - block.size());
    blocks_.push_back(block);
    bytes_ += block.size();
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
  }

 private:
  void shrink_to(size_t bytes) {
    while (bytes_ > bytes) {
      unmap(blocks_.front());
      bytes_ -= blocks_.front().size();
      blocks_.erase(blocks_.begin());
    }
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;  // oldest first
  size_t bytes_ = 0;
};

// Pages that work memory has left. They can be moved into a block of any size, which spares the kernel clearing as many
// new ones, and they are used up before any are asked for, so they add nothing to the peak.
class Recycled {
 public:
  // Returns the parts that `block` then consists of. Only a part can be moved again, being one mapping.
  std::vector<Block> fill(Block block) {
    std::vector<Block> parts;
    const std::scoped_lock lock(mutex_);
    while (!block.empty() && !parts_.empty()) {
      Block& spare = parts_.back();
      const Block part = parts.emplace_back(block.first(std::min(block.size(), spare.size())));
      if (::mremap(spare.data(), part.size(), part.size(), MREMAP_MAYMOVE | MREMAP_FIXED, part.data()) == MAP_FAILED) {
        std::ranges::for_each(parts, unmap);
        unmap(block.subspan(part.size()));
        throw std::bad_alloc();
      }
      block = block.subspan(part.size());
      spare = spare.subspan(part.size());
      if (spare.empty()) parts_.pop_back();
    }
    if (!block.empty()) parts.push_back(block);
    return parts;
  }

  // Small parts are let go, or moving would cut them ever smaller.
  void give(const std::vector<Block>& parts) noexcept {
    const std::scoped_lock lock(mutex_);
    for (const Block part : parts) {
      if (part.size() < kLeastRecycled || parts_.size() == parts_.capacity()) {
        unmap(part);
      } else {
        parts_.push_back(part);
      }
    }
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    std::ranges::for_each(parts_, unmap);
    parts_.clear();
  }

  static Recycled& all() {
    static Recycled& one = *new Recycled;
    return one;
  }

 private:
  Recycled() { parts_.reserve(kMostParts); }

  static constexpr size_t kMostParts = 8192;

  std::mutex mutex_;
  std::vector<Block> parts_;
};

Spares& spares() {
  static Spares& all = *new Spares;  // It is never destroyed, since arrays may outlive it.
  return all;
}

}  // namespace

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  bytes = std::max(kGrain, bytes + -bytes % kGrain);
  Block block = spares().take(bytes);
  if (block.empty()) block = map(bytes);
  return {block.data(), [block](std::byte* /*start*/) { spares().give(block); }};
}

std::shared_ptr<std::byte> allocate_work_pages(size_t bytes) {
  const Block block = map(bytes + -bytes % kHugePage);
  return {block.data(), [parts = Recycled::all().fill(block)](std::byte* /*start*/) { Recycled::all().give(parts); }};
}

void release_spare_pages() {
  spares().release();
  Recycled::all().release();
}

}  // namespace medley
