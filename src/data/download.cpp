#include "data/download.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <exception>
#include <memory>

#include "core/error.h"
#include "core/files.h"
#include "core/safetensors.h"
#include "core/stop.h"
#include "core/text.h"

namespace medley {
namespace {

constexpr curl_off_t kMaxDownloadBytes = curl_off_t{1} << 30U;
constexpr long kPatienceSeconds = 30;

// What libcurl's callbacks share. An exception must not pass through C code, so it waits here.
struct Transfer {
  OutputFile file;
  std::function<void(int64_t, int64_t)> progress;
  std::exception_ptr failure;

  template <class Work>
  bool attempt(const Work& work) {
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }
};

size_t on_data(char* data, size_t /*one*/, size_t size, void* user) {
  auto& transfer = *static_cast<Transfer*>(user);
  return transfer.attempt([&] { transfer.file.write(std::string_view(data, size)); }) ? size : 0;
}

int on_progress(void* user, curl_off_t total, curl_off_t done, curl_off_t /*up_total*/, curl_off_t /*up_done*/) {
  auto& transfer = *static_cast<Transfer*>(user);
  return transfer.attempt([&] {
    check_stop();
    transfer.progress(done, total);
  })
             ? 0
             : 1;
}

// Returns why the address failed, or nothing.
std::string fetch(const std::string& url, const fs::path& to, std::function<void(int64_t, int64_t)> progress) {
  Transfer transfer{.file = OutputFile(to, OutputFile::Mode::kReplace), .progress = std::move(progress)};
  std::array<char, CURL_ERROR_SIZE> reason{};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw RunError("libcurl could not start");
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "medley");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, kMaxDownloadBytes);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  // Networks that inspect TLS name their own authority this way, which the library alone does not heed.
  if (const char* bundle = std::getenv("SSL_CERT_FILE")) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  const CURLcode status = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (status == CURLE_OK) return "";
  return reason[0] != 0 ? reason.data() : curl_easy_strerror(status);
}

void download_file(const KnownData& data, const KnownData::File& file, const fs::path& to,
                   const DownloadProgress& progress) {
  const fs::path partial = partial_name(to);
  std::vector<std::string> failures;
  for (const std::string& mirror : data.mirrors) {
    const std::string url = mirror + (mirror.ends_with('/') ? "" : "/") + file.name;
    std::string failure = fetch(url, partial, [&](int64_t done, int64_t total) { progress(file.name, done, total); });
    if (failure.empty()) {
      const std::string md5 = hash_file(partial, Hasher::Kind::kMd5);
      if (md5 == file.md5) {
        sync_to_disk(partial);
        fs::rename(partial, to);
        return;
      }
      failure = fmt::format("its MD5 checksum is {}, not the published {}", md5, file.md5);
    }
    fs::remove(partial);
    failures.push_back(fmt::format("  {}: {}", url, failure));
  }
  throw RunError("could not download {}:\n{}\nTry --mirror, or put the file in {} yourself.", file.name,
                 fmt::join(failures, "\n"), to.parent_path().string());
}

}  // namespace

void download(const KnownData& data, const fs::path& folder, const DownloadProgress& progress) {
  fs::create_directories(folder);
  OutputFile lock(folder / ".lock", OutputFile::Mode::kAppend);
  if (!lock.try_lock()) throw RunError("another process is downloading into {}", folder.string());
  for (const KnownData::File& file : data.files) {
    const fs::path to = folder / file.name;
    if (!fs::exists(to) || hash_file(to, Hasher::Kind::kMd5) != file.md5) download_file(data, file, to, progress);
  }
}

fs::path hub_weights(const std::string& repository, const std::string& file) {
  fs::path to = data_home() / "models" / repository / file;
  if (fs::exists(to)) return to;
  const char* endpoint = std::getenv("HF_ENDPOINT");
  const std::string url =
      fmt::format("{}/{}/resolve/main/{}", endpoint != nullptr ? endpoint : "https://huggingface.co", repository, file);
  const fs::path partial = partial_name(fmt::format("{}.{}", to.string(), ::getpid()));  // Runs may start together.
  std::error_code ignored;
  try {
    fs::create_directories(to.parent_path());
    const std::string failure = fetch(url, partial, [](int64_t /*done*/, int64_t /*total*/) {});
    if (!failure.empty()) throw Error("{}", failure);
    parse_safetensors(read_file(partial, kMaxDownloadBytes), "what came");
    sync_to_disk(partial);
    fs::rename(partial, to);
  } catch (const std::exception& error) {
    fs::remove(partial, ignored);
    check_stop();
    throw InputError("could not download {}: {}. You can put the file in {} yourself", url, error.what(),
                     to.parent_path().string());
  }
  return to;
}

}  // namespace medley
