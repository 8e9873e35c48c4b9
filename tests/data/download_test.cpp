#include "data/download/download.h"

#include "support/process.h"
#include "support/server.h"

namespace medley {
namespace {

using test::refuses;
using test::WebServer;

class Download : public testing::Test {
 protected:
  // The checksum of "abc" is from RFC 1321.
  void get(const std::vector<std::string>& mirrors) {
    download({.name = "x", .mirrors = mirrors, .files = {{"f.gz", "900150983cd24fb0d6963f7d28e17f72"}}}, scratch / "x",
             [&](const std::string&, int64_t done, int64_t) { received = done; });
  }

  void expect_no_file() const {
    EXPECT_FALSE(fs::exists(scratch / "x/f.gz"));
    EXPECT_FALSE(fs::exists(scratch / "x/f.gz.partial"));
  }

  test::Scratch scratch;
  int64_t received = 0;
};

TEST_F(Download, FollowsRedirectsAndFetchesOnlyWhatIsLacking) {
  const WebServer server(
      {{"/old/f.gz", "HTTP/1.0 301 Moved\r\nLocation: /f.gz\r\n\r\n"}, {"/f.gz", WebServer::ok("abc")}});
  get({server.address() + "/old"});
  EXPECT_EQ(test::read(scratch / "x/f.gz"), "abc");
  EXPECT_EQ(received, 3);
  get({server.address()});
  EXPECT_EQ(server.requests(), 2);

  scratch.write("x/f.gz", "ab");
  get({server.address()});
  EXPECT_EQ(test::read(scratch / "x/f.gz"), "abc");
}

TEST_F(Download, GoesOnToTheNextMirror) {
  const WebServer server({{"/wrong/f.gz", WebServer::ok("abd")}, {"/f.gz", WebServer::ok("abc")}});
  get({server.address() + "/none/", server.address() + "/wrong/", server.address()});
  EXPECT_EQ(test::read(scratch / "x/f.gz"), "abc");
}

TEST_F(Download, AFailureLeavesNoFile) {
  const WebServer server({{"/wrong/f.gz", WebServer::ok("abd")},
                          {"/short/f.gz", "HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\na"},
                          {"/huge/f.gz", "HTTP/1.0 200 OK\r\nContent-Length: 99999999999\r\n\r\na"}});
  for (const auto& [folder, reason] :
       {std::pair("/wrong", "not the published"), {"/none", "404"}, {"/short", "bytes"}, {"/huge", "size exceeded"}}) {
    const std::string mirror = server.address() + folder;
    EXPECT_THAT([&] { get({mirror}); }, refuses<RunError>(mirror + "/f.gz", reason));
    expect_no_file();
  }
}

TEST(DataGet, HoldsAMirrorToThePublishedChecksum) {
  const test::Scratch scratch;
  const WebServer server({{"/cifar-10-binary.tar.gz", WebServer::ok("something else")}});
  const test::Outcome outcome = test::run_medley(scratch, {"data", "get", "CIFAR-10", "--mirror", server.address()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, test::mentions("c32a1d4ab5d03f1284b67883e8d87530"));
  EXPECT_FALSE(fs::exists(scratch / "home/.local/share/medley/cifar10/cifar-10-binary.tar.gz"));
}

TEST(DataGet, UsesAnInstalledCopyWhichConfigsThenFindByName) {
  const test::Scratch scratch;
  const WebServer server({});
  test::write_tiny_federation(scratch);
  const std::vector<std::string> check{"check", "tiny.toml", "--set", "data.path=mnist"};
  EXPECT_THAT(test::run_medley(scratch, check).err, test::mentions("medley data get mnist"));

  const fs::path installed = "home/system/datasets/mnist";
  for (const std::string part : {"-images-idx3-ubyte", "-labels-idx1-ubyte"}) {
    const std::string bytes = test::read(scratch / ("data/train" + part));
    scratch.write(installed / ("train" + part + ".gz"), test::compressed(bytes, "gzip"));
    scratch.write(installed / ("t10k" + part), bytes);
  }
  const test::Outcome outcome = test::run_medley(scratch, {"data", "get", "mnist", "--mirror", server.address()});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, (scratch / installed).string() + '\n');
  EXPECT_EQ(server.requests(), 0);
  EXPECT_THAT(test::run_medley(scratch, check).out, test::mentions("400 samples"));
}

}  // namespace
}  // namespace medley
