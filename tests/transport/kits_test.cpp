// Certificates, kits, the ledger and a site's policy: all of a deployment that needs no network.
#include "support/kits.h"

#include "transport/identity/ledger.h"
#include "transport/identity/policy.h"

namespace medley {
namespace {

using test::refuses;
using testing::ElementsAre;

const Provisioning kThreeSites{.sites = 3, .address = {"hub.example.org", 8443}};
const pki::Period kMonth = pki::Period::of_days(30);

TEST(Address, ReadsNamesAndBothKindsOfNumber) {
  EXPECT_EQ(Address::parse("Hub.Example.org:8443").text(), "hub.example.org:8443");
  EXPECT_EQ(Address::parse("[::1]:1").host, "::1");
  EXPECT_TRUE(Address::parse("127.0.0.9:0").is_loopback());
  EXPECT_FALSE(Address::parse("127.example.org:1").is_loopback());
  for (const char* bad :
       {"", "hub", "hub:", ":1", "hub:65536", "hub:-1", "hub:1x", "::1:1", "a,DNS:b:1", "https://a:1"}) {
    EXPECT_THAT([&] { Address::parse(bad); }, refuses("HOST:PORT")) << bad;
  }
}

TEST(Kits, EachPartyGetsItsOwnCertificateAndAKeyThatOnlyItsOwnerReads) {
  const test::Kits kits(kThreeSites);
  for (int party = Kit::kServerParty; party < 3; ++party) {
    const Kit kit = kits.site(party);
    const Credentials own = kit.credentials();
    EXPECT_EQ(kits.server().party_certified_as(pki::verify(own.certificate, own.trust, "", "it").name), party);
    EXPECT_EQ(fs::status(kit.folder / Kit::kKey).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
  fs::permissions(kits.site(0).folder / Kit::kKey, fs::perms::group_read, fs::perm_options::add);
  EXPECT_THAT([&] { kits.site(0).credentials(); }, refuses("chmod 600"));
  EXPECT_THAT([&] { Authority::provision(kits.folder(), kThreeSites); }, refuses("not an empty folder"));
  EXPECT_THAT([&] { Kit::open(kits.folder()); }, refuses("is not a kit", "site-0"));
}

TEST(Kits, ANameCountsOnlyIfItIsExactlyAPartysOfThisFederation) {
  const Kit kit{.federation = "f", .sites = 3};
  EXPECT_EQ(kit.party_certified_as("site-2.f"), 2);
  for (const char* name :
       {"site-3.f", "site-02.f", "site--1.f", "site-2.g", "site-2", "site-2.f.f", "../site-2.f", ""}) {
    EXPECT_EQ(kit.party_certified_as(name), std::nullopt) << name;
  }
}

TEST(Kits, EachFaultOfACertificateHasItsOwnMessage) {
  const test::Kits kits(kThreeSites);
  const test::Kits others(kThreeSites);
  const Kit kit = kits.site(0);
  const auto with_certificate_of = [&](const Kit& other) {
    fs::copy_file(other.folder / Kit::kCertificate, kit.folder / Kit::kCertificate,
                  fs::copy_options::overwrite_existing);
    kit.credentials();
  };
  EXPECT_THAT([&] { with_certificate_of(others.site(0)); }, refuses("foreign authority", others.server().federation));
  EXPECT_THAT([&] { with_certificate_of(kits.site(1)); }, refuses("has the name \"site-1", "needs \"site-0"));
  kits.authority().renew("site-0", test::last_year());
  EXPECT_THAT([&] { kit.credentials(); }, refuses("expired at", "renewed"));
  kits.authority().renew("site-0", {.from = kMonth.until, .until = kMonth.until + std::chrono::days(1)});
  EXPECT_THAT([&] { kit.credentials(); }, refuses("not valid until", "clock"));
  kits.authority().renew("site-0", kMonth);
  EXPECT_EQ(kit.credentials().expires, kMonth.until);

  const Credentials server = kits.server().credentials();
  EXPECT_THAT([&] { pki::verify(server.certificate, server.trust, "other.example.org", "it"); },
              refuses("is for the name hub.example.org, and not for other.example.org"));
  EXPECT_THAT([&] { pki::verify(kit.credentials().certificate, server.trust, "hub.example.org", "it"); },
              refuses("it "));
}

TEST(Kits, ASiteCanKeepItsKeyAndGetsOnlyTheNameThatTheAuthorityGivesIt) {
  Provisioning what = kThreeSites;
  what.keyless = {1};
  const test::Kits kits(what);
  const Kit kit = kits.site(1);
  EXPECT_FALSE(fs::exists(kit.folder / Kit::kKey));
  EXPECT_THAT([&] { kit.credentials(); }, refuses("no certificate yet", "medley certificate request"));
  kit.request_certificate();
  const std::string greedy =
      pki::signing_request(read_secret(kit.folder / Kit::kKey), kit.subject_of(Kit::kServerParty));
  kits.authority().sign("site-1", kits.scratch.write("request", greedy), kMonth);
  const Credentials own = kit.credentials();
  EXPECT_THAT([&] { pki::verify(own.certificate, own.trust, "hub.example.org", "it"); }, refuses("it "));

  EXPECT_THAT([&] { kits.authority().sign("site-1", kit.folder / Kit::kCertificate, kMonth); },
              refuses("no signing request"));
  EXPECT_THAT([&] { kits.authority().renew("../site-1", kMonth); }, refuses("no party", "site-0 to site-2"));
}

TEST(Kits, ARevokedKeyStaysRevokedAndANewOneCanBeSigned) {
  const test::Kits kits(kThreeSites);
  const Kit kit = kits.site(2);
  const std::string first = kit.credentials().certificate;
  kits.authority().renew("site-2", kMonth);
  kits.authority().revoke("site-2");
  kits.authority().revoke("site-0");
  EXPECT_THAT([&] { kit.credentials(); }, refuses("has been revoked"));
  EXPECT_THAT([&] { pki::verify(first, kits.server().trust(), "", "it"); }, refuses("has been revoked"));
  EXPECT_NO_THROW(kits.site(1).credentials());
  EXPECT_THAT([&] { kits.authority().renew("site-2", kMonth); }, refuses("revoked", "new signing request"));

  fs::remove(kit.folder / Kit::kKey);
  kits.authority().sign("site-2", kit.request_certificate(), kMonth);
  EXPECT_NO_THROW(kit.credentials());

  const std::string list = test::read(kit.folder / Kit::kRevoked);
  write_atomically(kit.folder / Kit::kRevoked, list.substr(0, list.size() / 2));
  EXPECT_THAT([&] { kit.credentials(); }, refuses("revocation list is damaged"));
  write_atomically(kit.folder / Kit::kRevoked, "");
  EXPECT_THAT([&] { kit.credentials(); }, refuses("is empty"));
  write_atomically(kit.folder / Kit::kRevoked, pki::revocation_list(pki::new_authority("other", kMonth), {}));
  EXPECT_THAT([&] { kit.credentials(); }, refuses("not signed by this federation's authority"));
}

TEST(Kits, AConsortiumsOwnAuthorityCanSignHereOrElsewhere) {
  const pki::Issuer own = pki::new_authority("Consortium", kMonth);
  Provisioning what = kThreeSites;
  what.own_authority = own;
  EXPECT_EQ(test::Kits(what).server().credentials().trust.authority, own.certificates);

  what.own_authority.key = pki::new_key();
  const test::Scratch scratch;
  EXPECT_THAT([&] { Authority::provision(scratch / "kits", what); }, refuses("key does not belong"));
  EXPECT_TRUE(fs::is_empty(scratch.path()));

  what.own_authority.key.clear();
  const test::Kits kits(what);
  EXPECT_THAT([&] { kits.authority(); }, refuses("your own authority"));
  const Kit kit = kits.site(0);
  std::string saved_on_windows = "\xEF\xBB\xBF";
  for (const char c : pki::issue(own, pki::public_key_of_request(test::read(kit.folder / Kit::kRequest), "it"),
                                 kit.subject_of(0), kMonth)) {
    saved_on_windows += c == '\n' ? "\r\n" : std::string(1, c);
  }
  write_atomically(kit.folder / Kit::kCertificate, saved_on_windows);
  EXPECT_NO_THROW(kit.credentials());
}

TEST(Ledger, GoesOnAfterACrashAndShowsAnyChange) {
  const test::Scratch scratch;
  const fs::path path = scratch / Ledger::kFile;
  Ledger(path).record(Ledger::Way::kSent, "server", Parcel("first", "abc"));
  OutputFile(path, OutputFile::Mode::kAppend).write(R"({"format":1,"ti)");
  Ledger ledger(path);
  ledger.record(Ledger::Way::kReceived, "server", Parcel("second", "de"));
  ledger.record(Ledger::Way::kSent, "server", Parcel("third", "f"));
  const Ledger::Totals totals = Ledger::verify(path);
  EXPECT_THAT((std::array{totals.entries, totals.bytes_sent, totals.bytes_received}), ElementsAre(3, 4, 2));
  EXPECT_EQ(totals.head, ledger.totals().head);
  EXPECT_EQ(test::read_json_lines(path)[0]["sha256"],
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");

  const std::string text = test::read(path);
  const auto verify = [&](const std::string& altered) { return Ledger::verify(scratch.write("altered", altered)); };
  EXPECT_THAT([&] { verify(std::string(text).replace(text.find("second"), 1, "S")); }, refuses("altered:3", "broken"));
  EXPECT_THAT([&] { verify(text.substr(text.find('\n') + 1)); }, refuses("altered:1", "broken"));
  EXPECT_THAT([&] { verify("x\n" + text); }, refuses("altered:1", "damaged"));
  EXPECT_THAT([&] { verify(std::string(10'000, 'x')); }, refuses("too long"));
  EXPECT_NE(verify(std::string(text).replace(text.find("third"), 1, "T")).head, totals.head);
}

class SitePolicy : public testing::Test {
 protected:
  Policy policy(const std::string& text) const { return Policy(scratch_.write("policy.toml", text)); }

  static Array matrix(const std::vector<float>& values, int64_t rows) {
    const Array array(DType::kFloat32, {rows, std::ssize(values) / rows});
    std::ranges::copy(values, array.values<float>().begin());
    return array;
  }

 private:
  test::Scratch scratch_;
};

TEST_F(SitePolicy, RefusesMethodsKindsAndBytesByKey) {
  const Schema weights{{"w", Content::kWeights, DType::kFloat32, {10, 10}}};
  const Policy first = policy(Policy::first_draft({"fedre"}));
  EXPECT_NO_THROW(first.check_method("fedre"));
  EXPECT_NO_THROW(first.check_schema("train", weights));
  EXPECT_THAT([&] { first.check_method("fedavg"); }, refuses("policy.toml:4", "methods", "fedavg"));
  EXPECT_THAT([&] { policy("may_send = ['counts']").check_schema("train", weights); },
              refuses("may_send", "\"w\"", "weights"));
  EXPECT_THAT([&] { policy("max_message_bytes = 399").check_schema("train", weights); },
              refuses("max_message_bytes", "400"));
  EXPECT_NO_THROW(policy("max_total_bytes = 100").check_bytes("it", 40, 60));
  EXPECT_THAT([&] { policy("max_total_bytes = 100").check_bytes("it", 41, 60); }, refuses("max_total_bytes"));
  EXPECT_THAT([&] { policy(""); }, refuses("sets nothing"));
  EXPECT_THAT([&] { policy("may_sent = []"); }, refuses("may_send"));
  EXPECT_THAT([&] { policy("may_send = ['wieghts']"); }, refuses("weights"));
  const Schema each_sample{{"r", Content::kRepresentations, DType::kFloat32, {up_to(50), 8}}};
  EXPECT_THAT([&] { policy("min_prototype_samples = 2").check_schema("train", each_sample); },
              refuses("single sample"));
}

TEST_F(SitePolicy, CanDemandNoiseAndMasks) {
  const Policy strict = policy("max_epsilon = 4");
  const Protection enough{.noise = true, .epsilon = 4, .delta = 1e-5};
  EXPECT_NO_THROW(strict.check_protection(enough));
  EXPECT_NO_THROW(policy(Policy::first_draft({"fedre"})).check_protection({}));
  EXPECT_THAT([&] { strict.check_protection({.noise = true}); }, refuses("max_epsilon", "no privacy.epsilon"));
  EXPECT_THAT([&] { strict.check_protection({true, 4.5, 1e-5}); }, refuses("max_epsilon", "4.5"));
  EXPECT_THAT([&] { strict.check_protection({true, 4, 1e-4}); }, refuses("max_delta"));
  EXPECT_THAT([&] { strict.check_protection({true, 4, 1e-5, true}); }, refuses("trust_server_noise"));
  EXPECT_NO_THROW(policy("max_epsilon = 4\ntrust_server_noise = true").check_protection({true, 4, 1e-5, true}));
  EXPECT_THAT([&] { policy("require_secure_aggregation = true").check_protection(enough); },
              refuses("secure_aggregation"));
  EXPECT_THAT([&] { policy("min_prototype_samples = 2").check_protection(enough); }, refuses("under noise"));
}

TEST_F(SitePolicy, HoldsBackThePrototypesOfSmallClasses) {
  const Policy five = policy("min_prototype_samples = 5");
  const std::vector<int64_t> histogram{5, 4, 0};

  const Schema listed{{"p", Content::kPrototypes, DType::kFloat32, {up_to(3), 2}},
                      {"labels", Content::kLabels, DType::kInt64, {up_to(3)}}};
  const Arrays rows{{"p", matrix({1, 2, 3, 4}, 2)}, {"labels", Array::from<int64_t>({1, 0})}};
  Arrays left = five.without_rare_prototypes(rows, listed, histogram);
  EXPECT_THAT(left["p"].values<float>(), ElementsAre(3, 4));
  EXPECT_THAT(left["labels"].values<int64_t>(), ElementsAre(0));
  EXPECT_TRUE(five.without_rare_prototypes(rows, listed, std::vector<int64_t>{1, 1, 0}).empty());

  const Schema masked{{"p", Content::kPrototypes, DType::kFloat32, {3, 1}},
                      {"held", Content::kLabels, DType::kBool, {3}},
                      {"w", Content::kWeights, DType::kFloat32, {3, 1}}};
  const Arrays all{
      {"p", matrix({1, 2, 0}, 3)}, {"held", Array::from<bool>({true, true, false})}, {"w", matrix({7, 8, 9}, 3)}};
  left = five.without_rare_prototypes(all, masked, histogram);
  EXPECT_THAT(left["p"].values<float>(), ElementsAre(1, 0, 0));
  EXPECT_THAT(left["held"].values<bool>(), ElementsAre(true, false, false));
  EXPECT_THAT(left["w"].values<float>(), ElementsAre(7, 8, 9));

  EXPECT_TRUE(five.without_rare_prototypes({{"p", all.at("p")}}, {masked.front()}, histogram).empty());
}

}  // namespace
}  // namespace medley
