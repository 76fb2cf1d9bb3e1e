// Puts a hook in front of one function of Open MPI's component or module tables, in 4.1 and 5.0 alike.
// Only the job's summary does this, to count the calls that pass sm_ll by.
#pragma once

#include <array>
#include <list>
#include <mutex>
#include <string_view>
#include <utility>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Hook::call(label, original, arguments...) is to call the original. Each original has an entry point of its
// own, so a call needs no look-up and does not depend on the module that it names.
template <auto kMember, class Hook, class = decltype(kMember)>
class Interposer;

template <auto kMember, class Hook, class Table, class Result, class... Arguments>
class Interposer<kMember, Hook, Result (*Table::*)(Arguments...)> {
 public:
  // A function beyond the first kMaxOriginals is left as it is.
  static void install(Table& table, size_t label) {
    static constexpr auto kEntries = entries(std::make_index_sequence<kMaxOriginals>());
    static std::mutex mutex;
    const std::lock_guard guard(mutex);
    Function& function = table.*kMember;
    for (size_t slot = 0; slot < kMaxOriginals && function != nullptr && function != kEntries[slot]; ++slot) {
      if (slots_[slot].original == nullptr) slots_[slot] = {function, label};
      if (slots_[slot].original != function) continue;
      function = kEntries[slot];
      return;
    }
  }

 private:
  using Function = Result (*)(Arguments...);
  static constexpr size_t kMaxOriginals = 8;

  struct Slot {
    Function original;
    size_t label;
  };

  [[gnu::noinline]] static Result call(Arguments... arguments, const Slot& slot) {
    return Hook::call(slot.label, slot.original, arguments...);
  }
  template <size_t kSlot>
  static Result enter(Arguments... arguments) {
    return call(arguments..., slots_[kSlot]);
  }
  template <size_t... kSlots>
  static constexpr std::array<Function, kMaxOriginals> entries(std::index_sequence<kSlots...> /*slots*/) {
    return {enter<kSlots>...};
  }

  static inline std::array<Slot, kMaxOriginals> slots_{};
};

// Calls `change(name, component)` for each open component. Some are constants, so it gets a copy, which takes
// the place of the original in the framework's list.
template <class Component, class Change>
void change_components(mca_base_framework_t& framework, Change&& change) {
  static std::list<Component>& copies = *new std::list<Component>;  // Exit handlers may still call MPI.
  opal_list_t* list = &framework.framework_components;
  for (opal_list_item_t* item = opal_list_get_first(list); item != opal_list_get_end(list);
       item = opal_list_get_next(item)) {
    const mca_base_component_t*& listed =
        reinterpret_cast<mca_base_component_list_item_t*>(item)->cli_component;
    Component& copy = copies.emplace_back(*reinterpret_cast<const Component*>(listed));
    change(std::string_view(listed->mca_component_name), copy);
    listed = reinterpret_cast<const mca_base_component_t*>(&copy);
  }
}

}  // namespace sm_ll::mca
