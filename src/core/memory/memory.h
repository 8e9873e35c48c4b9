#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace medley {

/// The bytes that this process may use: the machine's memory, or its control group's limit if that is less.
int64_t available_memory();

/// The bytes that it holds now, apart from files that it has mapped.
int64_t resident_memory();

/// Hands memory that has been freed back to the system.
void release_free_memory();

/// Has the allocator keep up to 64 MiB of what each thread frees. By default it may hand a message's memory back to the
/// system after each client, and then pay for a fault on every page of the next one.
void keep_free_memory();

/// "2GiB" or "1.5 gb" in bytes, or nothing if the text is no size. K, M, G and T alone are powers of 1,024.
std::optional<int64_t> parse_size(std::string_view text);

}  // namespace medley
