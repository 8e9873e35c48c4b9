#pragma once

#include "core/files.h"

namespace medley::report {

/// Replaces a file at once, so that a reader never sees half of it. Unlike write_atomically, it is safe for several
/// processes to do at the same time, and it does not wait for the disk: a report can be written again.
void publish(const fs::path& path, std::string_view contents);

}  // namespace medley::report
