#pragma once

#include "medley/config.h"

namespace medley {

enum class AggregationRule : uint8_t { kMean, kMedian, kTrimmedMean };

namespace options {

inline const Choice<AggregationRule> kAggregationRule{
    "aggregate.rule",
    {{"mean", AggregationRule::kMean},
     {"median", AggregationRule::kMedian},
     {"trimmed_mean", AggregationRule::kTrimmedMean}},
    "How uploads are combined where a method averages them. The last two go value by value, and ignore the weights "
    "that clients claim."};
inline const Option<double> kTrim{"aggregate.trim",
                                  0.25,
                                  "trimmed_mean: the part of the values that is dropped at each end, rounded down.",
                                  {.low = 0, .high = 0.5, .high_excluded = true}};
inline const Option<double> kClipNorm{
    "aggregate.clip_norm", 0.0,
    "Where a method averages, shorten each upload to this Euclidean length: for weights that the server sent, the "
    "change to them. 0 clips nothing.",
    at_least(0)};

inline const Option<Names> kSiteNames{"sites.names", std::nullopt,
                                      "The sites' names, for their kits, logs and reports. It also says how many there "
                                      "are. By default site-0, site-1 and so on."};
inline const Option<int64_t> kQuorum{"sites.quorum", std::nullopt,
                                     "The fewest sites with which a round counts. By default all are required, but for "
                                     "those whose data was turned away before round 1.",
                                     at_least(1)};
inline const Option<int64_t> kLeastCell{
    "sites.min_cell_count", 5,
    "[`medley describe`](describing.md) hides a site's counts below this. A site's policy may ask for more.",
    between(1, 1e6)};
inline const Option<double> kDeadlineSeconds{
    "sites.deadline_seconds", 3600.0,
    "How long the server waits for the answers to one step of a round. A site that misses it sits out the round.",
    between(0.1, 1e7)};
inline const Option<double> kJoinSeconds{
    "sites.join_seconds", 600.0,
    "Before round 1, how long the server waits for the other sites once a quorum has joined.", between(0, 1e7)};
inline const Option<double> kHeartbeatSeconds{"sites.heartbeat_seconds", 30.0,
                                              "A connection that is silent for so long is dropped, and dialled again.",
                                              between(1, 86'400)};
inline const Option<double> kReconnectSeconds{"sites.reconnect_seconds", 86'400.0,
                                              "How long a site goes on dialling a server that does not answer.",
                                              between(0, 1e8)};
inline const Option<int64_t> kChunkKib{"sites.chunk_kib", 256, "A message travels in chunks of this size.",
                                       between(4, 4096)};
inline const Option<int64_t> kMaxMessageMib{
    "sites.max_message_mib", 512, "The largest message that this party sends or takes in.", between(1, 65'536)};
inline const Option<int64_t> kMaxConnections{
    "sites.max_connections", std::nullopt,
    "The most connections that the server holds. By default two for each site, and 64 more.", between(1, 1e6)};
inline const Option<double> kRequestsPerSecond{
    "sites.requests_per_second", 50.0,
    "From one party, the most connections, heartbeats, status requests and frames of unwanted uploads.", at_least(5)};

inline Declarations of_sites() {
  return {&kAggregationRule,  &kTrim,
          &kClipNorm,         &kSiteNames,
          &kQuorum,           &kLeastCell,
          &kDeadlineSeconds,  &kJoinSeconds,
          &kHeartbeatSeconds, &kReconnectSeconds,
          &kChunkKib,         &kMaxMessageMib,
          &kMaxConnections,   &kRequestsPerSecond};
}

}  // namespace options
}  // namespace medley
