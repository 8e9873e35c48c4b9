#include "federation/checkpoint/state_files.h"

#include "core/files.h"
#include "formats/arrays/safetensors.h"
#include "medley/errors.h"

namespace medley {

SavedState write_state(const fs::path& folder, const std::string& party, int round, const Arrays& state,
                       const SavedState& previous) {
  const Safetensors encoded({.arrays = state});
  Hasher hasher;
  for (const std::string_view piece : encoded.pieces()) hasher.add(piece);
  const std::string sha256 = hasher.finish();
  if (sha256 == previous.sha256) return previous;

  SavedState saved{.file = fmt::format("{}-{}-{:.16}.safetensors", party, round, sha256), .sha256 = sha256};
  const fs::path partial = partial_name(folder / saved.file);
  try {
    OutputFile file(partial, OutputFile::Mode::kReplace);
    for (const std::string_view piece : encoded.pieces()) file.write(piece);
  } catch (const RunError&) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw;
  }
  fs::rename(partial, folder / saved.file);
  return saved;
}

Arrays read_state(const fs::path& folder, const SavedState& state) {
  constexpr int64_t kMaxBytes = int64_t{16} << 30U;
  const fs::path path = folder / state.file;
  return parse_safetensors(read_file(path, kMaxBytes), path.string()).arrays;
}

bool is_state_file(const fs::path& path) {
  const std::string name = path.filename();
  return path.extension() == ".safetensors" && (name.starts_with("server-") || name.starts_with("client-"));
}

}  // namespace medley
