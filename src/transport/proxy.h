#pragma once

#include <string>

#include "transport/address.h"

namespace medley {

/// The http:// URL of the proxy for a server, or nothing for a direct link. It is `given`, or else that of
/// grpc_proxy, https_proxy or http_proxy unless no_proxy lists the server or it is this machine. Each may be in
/// capitals, but for http_proxy. Call it before there are threads, since it also keeps gRPC from applying no_proxy
/// again.
std::string settle_proxy(const Address& server, const std::string& given);

/// " through the proxy HOST:PORT", without any password. Empty for a direct link.
std::string through(const std::string& proxy);

}  // namespace medley
