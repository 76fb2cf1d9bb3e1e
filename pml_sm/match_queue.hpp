// Posted receives or unexpected messages, in order of arrival, with a search in constant amortised time.
// Most searches end at the front, so entries are indexed only once a search has had to look further.
#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

namespace sm_ll::lane {

inline constexpr int32_t kAny = -1;

// Of a message, or with wildcards of a receive.
class Pattern {
 public:
  Pattern() = default;
  Pattern(int32_t source, int32_t tag)
      : key_(uint64_t{static_cast<uint32_t>(source)} << 32 | static_cast<uint32_t>(tag)) {}
  explicit Pattern(uint64_t key) : key_(key) {}

  int32_t source() const { return static_cast<int32_t>(key_ >> 32); }
  int32_t tag() const { return static_cast<int32_t>(key_); }
  uint64_t key() const { return key_; }

  bool accepts(Pattern message) const {
    return key_ == message.key_ ||
           ((source() == message.source() || source() == kAny) && (tag() == message.tag() || tag() == kAny));
  }
  // The keys of the receives that accept this message.
  std::array<uint64_t, 4> accepting_keys() const {
    return {key(), Pattern{source(), kAny}.key(), Pattern{kAny, tag()}.key(), Pattern{kAny, kAny}.key()};
  }

 private:
  uint64_t key_ = 0;
};

class Matchable {
 public:
  Pattern pattern{};

  bool is_queued() const { return is_queued_; }

 private:
  template <class, bool>
  friend class MatchQueue;

  struct Index {
    uint64_t serial;
    std::array<std::list<Matchable*>::iterator, 3> places;
  };

  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> hook_;
  std::unique_ptr<Index> index_;
  bool is_queued_ = false;
};

template <class Entry, bool kHoldsReceives>
class MatchQueue {
 public:
  bool empty() const { return entries_.empty(); }
  Entry* oldest() const {
    return empty() ? nullptr : static_cast<Entry*>(const_cast<Matchable*>(&entries_.front()));
  }

  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const Matchable& entry : entries_) visit(static_cast<const Entry&>(entry));
  }

  void push(Matchable& entry) {
    entries_.push_back(entry);
    entry.is_queued_ = true;
  }

  void remove(Matchable& entry) {
    entries_.erase(List::s_iterator_to(entry));
    entry.is_queued_ = false;
    if (entry.index_) [[unlikely]]
      remove_from_index(entry);
  }

  // The oldest entry that goes with this message or receive.
  [[gnu::always_inline]] Entry* find(Pattern wanted) {
    int left = kLookedAtFirst;
    for (Matchable& entry : entries_) {
      if (kHoldsReceives ? entry.pattern.accepts(wanted) : wanted.accepts(entry.pattern))
        return static_cast<Entry*>(&entry);
      if (--left == 0) return static_cast<Entry*>(find_in_index(wanted));
    }
    return nullptr;
  }

 private:
  using List = boost::intrusive::list<
      Matchable, boost::intrusive::member_hook<Matchable, decltype(Matchable::hook_), &Matchable::hook_>,
      boost::intrusive::constant_time_size<false>>;

  // Enough for a halo exchange. Indexing allocates, and costs about as much as this many steps.
  static constexpr int kLookedAtFirst = 48;
  // A receive is filed under its pattern and a message asks for four. A message is filed under three, and
  // a receive asks for its own; the fourth, two wildcards, always takes the oldest.
  static constexpr size_t kKeysPerEntry = kHoldsReceives ? 1 : 3;
  static constexpr size_t kKeysPerSearch = kHoldsReceives ? 4 : 1;

  [[gnu::noinline]] Matchable* find_in_index(Pattern wanted) {
    auto first_new = entries_.end();
    while (first_new != entries_.begin() && !std::prev(first_new)->index_) --first_new;
    for (; first_new != entries_.end(); ++first_new) add_to_index(*first_new);

    Matchable* best = nullptr;
    const auto keys = wanted.accepting_keys();
    for (size_t which = 0; which < kKeysPerSearch; ++which) {
      const auto bucket = index_.find(keys[which]);
      if (bucket == index_.end()) continue;
      Matchable* first = bucket->second.front();
      if (best == nullptr || first->index_->serial < best->index_->serial) best = first;
    }
    return best;
  }

  void add_to_index(Matchable& entry) {
    entry.index_ = std::make_unique<Matchable::Index>(Matchable::Index{++last_serial_, {}});
    const auto keys = entry.pattern.accepting_keys();
    for (size_t which = 0; which < kKeysPerEntry; ++which) {
      std::list<Matchable*>& bucket = index_[keys[which]];
      entry.index_->places[which] = bucket.insert(bucket.end(), &entry);
    }
  }

  [[gnu::noinline]] void remove_from_index(Matchable& entry) {
    const auto keys = entry.pattern.accepting_keys();
    for (size_t which = 0; which < kKeysPerEntry; ++which) {
      const auto bucket = index_.find(keys[which]);
      bucket->second.erase(entry.index_->places[which]);
      if (bucket->second.empty()) index_.erase(bucket);
    }
    entry.index_.reset();
  }

  List entries_;
  std::unordered_map<uint64_t, std::list<Matchable*>> index_;
  uint64_t last_serial_ = 0;
};

}  // namespace sm_ll::lane
