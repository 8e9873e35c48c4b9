#include "data/download/download.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <exception>
#include <memory>
#include <thread>

#include "core/files.h"
#include "core/text.h"
#include "core/threads/run_context.h"
#include "core/versioned.h"
#include "formats/arrays/safetensors.h"
#include "medley/errors.h"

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

struct Outcome {
  std::string failure;  // empty if the file came
  bool passing = false;
  bool unreachable = false;
  curl_off_t retry_after = 0;
};

bool is_passing(CURLcode status, long response) {
  constexpr std::array kBrokenLinks{CURLE_OPERATION_TIMEDOUT, CURLE_RECV_ERROR, CURLE_SEND_ERROR,  CURLE_GOT_NOTHING,
                                    CURLE_PARTIAL_FILE,       CURLE_HTTP2,      CURLE_HTTP2_STREAM};
  if (status == CURLE_HTTP_RETURNED_ERROR) return response == 408 || response == 429 || response >= 500;
  return std::ranges::count(kBrokenLinks, status) > 0;
}

// libcurl sends the token to no other host than the first.
Outcome fetch_once(const std::string& url, const char* token, const fs::path& to,
                   std::function<void(int64_t, int64_t)> progress) {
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
  if (token != nullptr && *token != 0) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
  }
  const CURLcode status = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (status == CURLE_OK) return {};
  long response = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response);
  Outcome outcome{.failure = reason[0] != 0 ? reason.data() : curl_easy_strerror(status),
                  .passing = is_passing(status, response),
                  .unreachable = status == CURLE_COULDNT_CONNECT || status == CURLE_COULDNT_RESOLVE_HOST};
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &outcome.retry_after);
  return outcome;
}

// Tries again after a fault that may pass, and waits as long as the server asks, up to the hub's five minutes.
Outcome fetch(const std::string& url, const char* token, const fs::path& to,
              const std::function<void(int64_t, int64_t)>& progress) {
  using namespace std::chrono_literals;
  constexpr int kTries = 4;
  auto pause = 250ms;
  for (int tried = 1;; ++tried, pause *= 2) {
    Outcome outcome = fetch_once(url, token, to, progress);
    if (!outcome.passing || tried == kTries) return outcome;
    const auto asked = std::chrono::seconds(std::min<curl_off_t>(outcome.retry_after, 300));
    for (auto left = std::max<std::chrono::milliseconds>(pause, asked); left > 0ms; left -= 50ms) {
      check_stop();
      std::this_thread::sleep_for(50ms);
    }
  }
}

void download_file(const KnownData& data, const KnownData::File& file, const fs::path& to,
                   const DownloadProgress& progress) {
  const fs::path partial = partial_name(to);
  std::vector<std::string> failures;
  for (const std::string& mirror : data.mirrors) {
    const std::string url = mirror + (mirror.ends_with('/') ? "" : "/") + file.name;
    std::string failure =
        fetch(url, nullptr, partial, [&](int64_t done, int64_t total) { progress(file.name, done, total); }).failure;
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

namespace {

// `check` throws unless what came is whole.
fs::path hub_file(const std::string& repository, const std::string& file, void (*check)(std::string&& contents)) {
  fs::path to = data_home() / "models" / repository / file;
  if (fs::exists(to)) return to;
  const char* mirror = std::getenv("HF_ENDPOINT");
  std::string endpoint = mirror != nullptr && *mirror != 0 ? mirror : "https://huggingface.co";
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  const std::string url = fmt::format("{}/{}/resolve/main/{}", endpoint, repository, file);
  const fs::path partial = partial_name(fmt::format("{}.{}", to.string(), ::getpid()));  // Runs may start together.
  std::error_code ignored;
  Outcome outcome;
  try {
    fs::create_directories(to.parent_path());
    outcome = fetch(url, std::getenv("HF_TOKEN"), partial, [](int64_t /*done*/, int64_t /*total*/) {});
    if (!outcome.failure.empty()) throw Error("{}", outcome.failure);
    check(read_file(partial, kMaxDownloadBytes));
    sync_to_disk(partial);
    fs::rename(partial, to);
  } catch (const std::exception& error) {
    fs::remove(partial, ignored);
    check_stop();
    const std::string text = fmt::format("could not download {}: {}. You can put the file in {} yourself", url,
                                         error.what(), to.parent_path().string());
    if (outcome.passing || outcome.unreachable) throw RunError("{}", text);
    throw InputError("{}", text);
  }
  return to;
}

}  // namespace

fs::path hub_weights(const std::string& repository, const std::string& file) {
  return hub_file(repository, file,
                  [](std::string&& contents) { parse_safetensors(std::move(contents), "what came"); });
}

fs::path hub_json(const std::string& repository, const std::string& file) {
  return hub_file(repository, file, [](std::string&& contents) {
    if (!Json::accept(std::move(contents))) throw Error("what came is not JSON");
  });
}

}  // namespace medley
