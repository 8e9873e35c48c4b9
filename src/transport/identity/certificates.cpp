#include "transport/identity/certificates.h"

#include <arpa/inet.h>
#include <fmt/chrono.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <memory>

#include "medley/errors.h"

namespace medley::pki {
namespace {

template <auto Free>
struct Freeing {
  void operator()(auto* object) const { Free(object); }
};

template <class T, auto Free>
using Owned = std::unique_ptr<T, Freeing<Free>>;

using Bio = Owned<BIO, BIO_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;
using Request = Owned<X509_REQ, X509_REQ_free>;
using List = Owned<X509_CRL, X509_CRL_free>;
using Extension = Owned<X509_EXTENSION, X509_EXTENSION_free>;
using Stamp = Owned<ASN1_TIME, ASN1_TIME_free>;
using Extensions = std::vector<std::pair<int, std::string>>;

void free_certificates(STACK_OF(X509) * stack) { sk_X509_free(stack); }
void free_extensions(STACK_OF(X509_EXTENSION) * stack) { sk_X509_EXTENSION_pop_free(stack, X509_EXTENSION_free); }

// For the calls that fail only if OpenSSL itself does.
void must(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw RunError("OpenSSL failed: {}", reason != nullptr ? reason : "it gave no reason");
}

// Without this, OpenSSL would ask the terminal.
int no_password(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*user*/) { return -1; }

template <class Object, class Read>
std::vector<Object> read_all(const std::string& pem, Read read) {
  const Bio input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::vector<Object> objects;
  while (Object object{read(input.get(), nullptr, no_password, nullptr)}) objects.push_back(std::move(object));
  ERR_clear_error();
  return objects;
}

template <class T, class Write>
std::string pem_of(T* object, Write write) {
  const Bio output(BIO_new(BIO_s_mem()));
  must(write(output.get(), object) == 1);
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(output.get(), &text));
  return {text, size};
}

std::vector<Certificate> certificates_in(const std::string& pem, std::string_view what) {
  std::vector<Certificate> found = read_all<Certificate>(pem, PEM_read_bio_X509);
  if (found.empty()) {
    throw InputError("{} holds no certificate in PEM form; `openssl x509 -inform der` converts a binary one", what);
  }
  return found;
}

Key key_in(const std::string& pem, std::string_view what) {
  std::vector<Key> found = read_all<Key>(pem, PEM_read_bio_PrivateKey);
  if (found.empty()) throw InputError("{} holds no private key in PEM form, or one that needs a password", what);
  return std::move(found.front());
}

Time time_of(const ASN1_TIME* stamp) {
  std::tm parts{};
  must(ASN1_TIME_to_tm(stamp, &parts) == 1);
  return Time(std::chrono::seconds(timegm(&parts)));
}

Stamp stamp_of(Time time) { return Stamp(ASN1_TIME_set(nullptr, time.time_since_epoch().count())); }

std::string text_of(const ASN1_STRING* text) {
  unsigned char* utf8 = nullptr;
  const int size = ASN1_STRING_to_UTF8(&utf8, text);
  std::string copy(utf8, utf8 + std::max(size, 0));
  OPENSSL_free(utf8);
  return copy;
}

// Empty unless there is exactly one.
std::string common_name(const X509_NAME* name) {
  const int index = X509_NAME_get_index_by_NID(name, NID_commonName, -1);
  if (index < 0 || X509_NAME_get_index_by_NID(name, NID_commonName, index) >= 0) return "";
  return text_of(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, index)));
}

void set_name(X509_NAME* name, const std::string& text) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(text.c_str());
  must(X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_UTF8, bytes, -1, -1, 0) == 1);
}

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 || inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

std::vector<std::string> hosts_of(const X509* certificate) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> hosts;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const auto* value =
        static_cast<ASN1_STRING*>(GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type));
    if (type == GEN_DNS) hosts.push_back(text_of(value));
    if (type != GEN_IPADD || ASN1_STRING_length(value) < 4) continue;
    char text[INET6_ADDRSTRLEN]{};
    inet_ntop(ASN1_STRING_length(value) == 16 ? AF_INET6 : AF_INET, ASN1_STRING_get0_data(value), text, sizeof text);
    hosts.emplace_back(text);
  }
  return hosts;
}

// A server also dials, to ask itself for its status. A site can never pass for the server.
Extensions extensions_for(const Subject& subject) {
  Extensions all{{NID_basic_constraints, "critical,CA:FALSE"},
                 {NID_key_usage, "critical,digitalSignature"},
                 {NID_ext_key_usage, subject.host.empty() ? "clientAuth" : "serverAuth,clientAuth"}};
  if (!subject.host.empty()) {
    all.emplace_back(NID_subject_alt_name, (is_ip_address(subject.host) ? "IP:" : "DNS:") + subject.host);
  }
  return all;
}

// Ed25519 has its hash built in, and takes no other.
const EVP_MD* hash_for(const EVP_PKEY* key) { return EVP_PKEY_is_a(key, "ED25519") == 1 ? nullptr : EVP_sha256(); }

// It signs itself if there is no issuer.
std::string certify(EVP_PKEY* key, const std::string& name, const Period& period, Extensions extensions, X509* issuer,
                    EVP_PKEY* issuer_key) {
  const Certificate made(X509_new());
  const Owned<BIGNUM, BN_free> serial(BN_new());
  must(BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
       BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made.get())) != nullptr);
  set_name(X509_get_subject_name(made.get()), name);
  if (issuer == nullptr) issuer = made.get();
  must(X509_set_version(made.get(), X509_VERSION_3) == 1 && X509_set_pubkey(made.get(), key) == 1 &&
       X509_set_issuer_name(made.get(), X509_get_subject_name(issuer)) == 1 &&
       X509_set1_notBefore(made.get(), stamp_of(period.from).get()) == 1 &&
       X509_set1_notAfter(made.get(), stamp_of(period.until).get()) == 1);

  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made.get(), nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  if (issuer != made.get()) extensions.emplace_back(NID_authority_key_identifier, "keyid,issuer");
  for (const auto& [kind, value] : extensions) {
    const Extension extension(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    must(extension && X509_add_ext(made.get(), extension.get(), -1) == 1);
  }
  must(X509_sign(made.get(), issuer_key, hash_for(issuer_key)) > 0);
  return pem_of(made.get(), PEM_write_bio_X509);
}

struct Signer {
  explicit Signer(const Issuer& issuer)
      : certificate(std::move(certificates_in(issuer.certificates, "the authority's file").front())),
        key(key_in(issuer.key, "the authority's key file")) {
    if (X509_check_ca(certificate.get()) == 0) throw InputError("the authority's certificate may not sign others");
    if (X509_check_private_key(certificate.get(), key.get()) != 1) {
      throw InputError("the authority's key does not belong to the first certificate in its file");
    }
  }

  Certificate certificate;
  Key key;
};

std::string describe_failure(X509_STORE_CTX* context, const X509* leaf, const std::string& host) {
  const int code = X509_STORE_CTX_get_error(context);
  const X509* culprit = X509_STORE_CTX_get_current_cert(context);
  const char* whose = X509_STORE_CTX_get_error_depth(context) > 0 ? "is from an authority that " : "";
  switch (code) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return fmt::format("{}expired at {:%FT%TZ}; it must be renewed", whose, time_of(X509_get0_notAfter(culprit)));
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return fmt::format("{}is not valid until {:%FT%TZ}; check this machine's clock", whose,
                         time_of(X509_get0_notBefore(culprit)));
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return fmt::format("is for the name {}, and not for {}", fmt::join(hosts_of(leaf), ", "), host);
    case X509_V_ERR_INVALID_PURPOSE:
      return fmt::format("is not one for a {}", host.empty() ? "client" : "server");
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
      return "leads to no root: the authority's file must hold every certificate up to the root";
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return fmt::format("is from a foreign authority, \"{}\", and not from this federation's",
                         common_name(X509_get_issuer_name(leaf)));
    default:
      return fmt::format("is not valid: {}", X509_verify_cert_error_string(code));
  }
}

}  // namespace

Period Period::of_days(int days) {
  const Time now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return {.from = now - std::chrono::hours(1), .until = now + std::chrono::days(days)};
}

void Trust::check(std::string_view what) const {
  const std::vector<Certificate> authorities = certificates_in(authority, what);
  const std::vector<List> lists = read_all<List>(revoked, PEM_read_bio_X509_CRL);
  size_t begun = 0;
  for (size_t at = 0; (at = revoked.find("-----BEGIN", at)) != std::string::npos; ++at) ++begun;
  if (lists.size() != begun || (lists.empty() && !revoked.empty())) {
    throw InputError("{}: the revocation list is damaged, or not in PEM form", what);
  }
  for (const List& list : lists) {
    const auto signed_it = [&](const Certificate& c) {
      return X509_CRL_verify(list.get(), X509_get0_pubkey(c.get())) == 1;
    };
    const bool ours = std::ranges::any_of(authorities, signed_it);
    ERR_clear_error();
    if (!ours) throw InputError("{}: the revocation list was not signed by this federation's authority", what);
  }
}

std::string new_key() {
  const Key key(EVP_EC_gen("P-256"));
  must(key != nullptr);
  return pem_of(key.get(), [](BIO* output, const EVP_PKEY* secret) {
    return PEM_write_bio_PrivateKey(output, secret, nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string signing_request(const std::string& key, const Subject& subject) {
  const Key secret = key_in(key, "the key file");
  const Request request(X509_REQ_new());
  set_name(X509_REQ_get_subject_name(request.get()), subject.name);
  const Owned<STACK_OF(X509_EXTENSION), free_extensions> extensions(sk_X509_EXTENSION_new_null());
  for (const auto& [kind, value] : extensions_for(subject)) {
    must(sk_X509_EXTENSION_push(extensions.get(), X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str())) > 0);
  }
  must(X509_REQ_add_extensions(request.get(), extensions.get()) == 1 &&
       X509_REQ_set_pubkey(request.get(), secret.get()) == 1 &&
       X509_REQ_sign(request.get(), secret.get(), hash_for(secret.get())) > 0);
  return pem_of(request.get(), PEM_write_bio_X509_REQ);
}

std::string public_key_of_key(const std::string& key, std::string_view what) {
  return pem_of(key_in(key, what).get(), PEM_write_bio_PUBKEY);
}

std::string public_key_of_certificate(const std::string& certificate, std::string_view what) {
  return pem_of(X509_get0_pubkey(certificates_in(certificate, what).front().get()), PEM_write_bio_PUBKEY);
}

std::string public_key_of_request(const std::string& request, std::string_view what) {
  const std::vector<Request> found = read_all<Request>(request, PEM_read_bio_X509_REQ);
  if (found.empty()) throw InputError("{} holds no signing request in PEM form", what);
  EVP_PKEY* key = X509_REQ_get0_pubkey(found.front().get());
  if (key == nullptr || X509_REQ_verify(found.front().get(), key) != 1) {
    throw InputError("{} was not signed with the key that it names", what);
  }
  constexpr int kLeastSecurityBits = 112;
  if (EVP_PKEY_get_security_bits(key) < kLeastSecurityBits) {
    throw InputError("the key in {} is too weak; use P-256, or RSA of at least 2048 bits", what);
  }
  return pem_of(key, PEM_write_bio_PUBKEY);
}

Issuer new_authority(const std::string& name, const Period& period) {
  std::string key = new_key();
  const Key secret = key_in(key, "the new key");
  const Extensions powers{{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                          {NID_key_usage, "critical,keyCertSign,cRLSign"}};
  return {.certificates = certify(secret.get(), name, period, powers, nullptr, secret.get()), .key = std::move(key)};
}

std::string issue(const Issuer& issuer, const std::string& public_key, const Subject& subject, const Period& period) {
  const Signer signer(issuer);
  const std::vector<Key> keys = read_all<Key>(public_key, PEM_read_bio_PUBKEY);
  must(!keys.empty());
  return certify(keys.front().get(), subject.name, period, extensions_for(subject), signer.certificate.get(),
                 signer.key.get());
}

std::string revocation_list(const Issuer& issuer, const std::vector<std::string>& certificates) {
  const Signer signer(issuer);
  const List list(X509_CRL_new());
  const Stamp now = stamp_of(Period::of_days(0).until);
  must(X509_CRL_set_version(list.get(), X509_CRL_VERSION_2) == 1 &&
       X509_CRL_set_issuer_name(list.get(), X509_get_subject_name(signer.certificate.get())) == 1 &&
       X509_CRL_set1_lastUpdate(list.get(), now.get()) == 1 &&
       X509_CRL_set1_nextUpdate(list.get(), X509_get0_notAfter(signer.certificate.get())) == 1);
  for (const std::string& pem : certificates) {
    const std::vector<Certificate> revoked = certificates_in(pem, "the record of a certificate");
    X509_REVOKED* entry = X509_REVOKED_new();
    must(X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(revoked.front().get())) == 1 &&
         X509_REVOKED_set_revocationDate(entry, now.get()) == 1 && X509_CRL_add0_revoked(list.get(), entry) == 1);
  }
  must(X509_CRL_sort(list.get()) == 1 && X509_CRL_sign(list.get(), signer.key.get(), hash_for(signer.key.get())) > 0);
  return pem_of(list.get(), PEM_write_bio_X509_CRL);
}

Identity verify(const std::string& chain, const Trust& trust, const std::string& host, std::string_view what) {
  const std::vector<Certificate> offered = certificates_in(chain, what);
  X509* leaf = offered.front().get();
  const Owned<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  for (const Certificate& authority : certificates_in(trust.authority, "the authority's file")) {
    must(X509_STORE_add_cert(store.get(), authority.get()) == 1);
  }
  const Owned<STACK_OF(X509), free_certificates> untrusted(sk_X509_new_null());
  for (const Certificate& certificate : offered) must(sk_X509_push(untrusted.get(), certificate.get()) > 0);
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
  must(X509_STORE_CTX_init(context.get(), store.get(), leaf, untrusted.get()) == 1 &&
       X509_STORE_CTX_set_purpose(context.get(), host.empty() ? X509_PURPOSE_SSL_CLIENT : X509_PURPOSE_SSL_SERVER) ==
           1);

  X509_VERIFY_PARAM* rules = X509_STORE_CTX_get0_param(context.get());
  X509_VERIFY_PARAM_set_auth_level(rules, 2);  // no key or signature of under 112 bits
  X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  if (!host.empty()) {
    must(is_ip_address(host) ? X509_VERIFY_PARAM_set1_ip_asc(rules, host.c_str()) == 1
                             : X509_VERIFY_PARAM_set1_host(rules, host.c_str(), host.size()) == 1);
  }
  const bool valid = X509_verify_cert(context.get()) == 1;
  ERR_clear_error();
  if (!valid) throw InputError("{} {}", what, describe_failure(context.get(), leaf, host));

  // A list counts whatever its dates: one that is out of date must not bring a certificate back.
  const STACK_OF(X509)* path = X509_STORE_CTX_get0_chain(context.get());
  for (const List& list : read_all<List>(trust.revoked, PEM_read_bio_X509_CRL)) {
    for (int i = 0; i < sk_X509_num(path); ++i) {
      X509_REVOKED* entry = nullptr;
      if (X509_CRL_get0_by_cert(list.get(), &entry, sk_X509_value(path, i)) == 1) {
        throw InputError("{} has been revoked", what);
      }
    }
  }
  return {.name = common_name(X509_get_subject_name(leaf)), .expires = time_of(X509_get0_notAfter(leaf))};
}

}  // namespace medley::pki
