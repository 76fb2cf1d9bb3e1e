// The part of the plan that is the same on every node, and so is known to the compiler.
#pragma once

#include <cstddef>
#include <cstdint>

#include "posix/clock.hpp"

namespace sm_ll::tuning {

// Waiting. Polls before the first yield, by what the last yield found on this CPU.
inline constexpr uint32_t kSpinsWhenAlone = 1000;
inline constexpr uint32_t kSpinsBesideWaiters = 16;   // They hand the CPU back soon, and one may be our peer.
inline constexpr uint32_t kSpinsBesideWorker = 5000;  // It keeps the CPU for a whole time slice.
inline constexpr auto kYieldThatSwitched = 1500ns;
inline constexpr auto kYieldThatLostASlice = 700us;
// About a microsecond, in which an answer from the far side of the node comes.
inline constexpr uint32_t kPollsAlone = 32;
// After a switch, each page costs a miss in the TLB, and the clock has several.
inline constexpr uint32_t kUntimedYields = 8;
inline constexpr int kSpinsForRunningPeer = 256;  // For someone who is not waiting for anything.

// Naps. Waking takes tens of microseconds, a few percent of the first.
inline constexpr auto kIdleBeforeNap = 1ms;
inline constexpr int kIdlePerNap = 8;
inline constexpr auto kUnsettledNap = 50us;
inline constexpr auto kLongestNapBesideOthers = 800us;  // The kernel's timer slack comes on top.
inline constexpr auto kLongestNap = 50ms;

// The rest of the library's turn. Counted across waits, so that a run of short ones cannot starve it.
inline constexpr uint32_t kPollsPerOutsideTurn = 256;
inline constexpr uint32_t kPollsPerCall = 16;  // A program may compute for long between two calls.
inline constexpr int kNetworkCallsPerPoll = 64;
inline constexpr uint8_t kLocalTurnsInARow = 8;  // For receives from any source.
// Transports that are not ours say nothing, but an idle call is much quicker than this.
inline constexpr auto kCallThatMovedData = 30us;

// The work of one poll. Few pieces, so that a rank which streams data out also keeps taking data in.
inline constexpr size_t kPiecesPerPoll = 2;
inline constexpr size_t kMessagesPerTurnOfLock = 64;
inline constexpr size_t kBackloggedPeersPerPoll = 8;
inline constexpr uint32_t kPollsPerReview = 1024;  // Of which boxes are busy.
inline constexpr uint32_t kPollsPerLookAtClock = 16;
inline constexpr uint32_t kPollsPerLookForDeath = 4096;

// Taking room back. Acks come in batches, early enough that the fragments in use stay in the cache.
inline constexpr size_t kFragmentsBeforeDrain = 64;
// In a conversation, in batches of this size, while we wait for the answer.
inline constexpr size_t kBlocksBeforeSettling = 6;
inline constexpr size_t kBodiesBeforeSettling = 24;
inline constexpr int kMaxSendsBeforeBox = 4096;
inline constexpr size_t kSlotsClaimedAtOnce = 8;  // By a collective's writer that runs ahead.

// Copies.
inline constexpr size_t kMinLongCopy = 512;  // Below this, the C library's copy is as good as ours.
inline constexpr size_t kMinStreamed = 512;
inline constexpr size_t kMaxPrefetchedBytes = 1024;
inline constexpr size_t kMinPrefetchedBlock = 4096;  // From a far peer, while the one before it is copied.
inline constexpr size_t kCmaBounceBytes = size_t{64} << 10;  // For a receive with gaps.
// Up to here a second copy costs the BTL less than going by the list instead of the box.
inline constexpr size_t kMaxPrivateBytes = 256;

// Measuring how far a peer is.
inline constexpr size_t kWeightOfAMessage = 4096;
inline constexpr size_t kBytesBetweenMeasures = size_t{256} << 10;
inline constexpr auto kLatencyOfMemory = 100ns;

// Timing the pipeline against CMA. The first transfers after a switch still pay for the cache state that the
// other protocol left.
inline constexpr int kSettlingTransfers = 3;
inline constexpr int kWinsNeeded = 2;
inline constexpr int kMinPeriod = 8;
inline constexpr int kMaxPeriod = 2048;
inline constexpr float kShareLostToTrials = 0.02F;
inline constexpr float kHopelessFactor = 2;
inline constexpr float kChangeThatEndsPeriod = 1.5F;
// CMA shares the lines of the users' buffers between the two cores. That costs when they are next written,
// outside our timing.
inline constexpr float kCmaHandicap = 1.6F;
inline constexpr auto kHandlingOfAPiece = 100ns;

// The limit on unexpected data.
inline constexpr size_t kHardPerSoftLimit = 32;
inline constexpr size_t kGrowthAfterStall = 4;
inline constexpr size_t kMinPartOfLimit = 4096;  // That any one sender may fill.
inline constexpr Clock::duration kStallForExemption = 8ms;
// A longer gap between polls was spent computing, which is not being stuck.
inline constexpr Clock::duration kMaxCountedGap = 1ms;
inline constexpr Clock::duration kMaxCountedNap = 100ms;  // Naps grow once a rank has been stuck for a while.

// Other jobs.
inline constexpr auto kBetweenLooksForJobs = 50us;  // Looking for an invitation is a system call.
inline constexpr auto kBetweenSweeps = 50ms;  // Opening a segment again costs about a thousandth of this.

}  // namespace sm_ll::tuning
