// The RSU over one drive: beacons, the contact rule and the first-come queue (CPQ section 6.2).
#pragma once

#include <bit>
#include <optional>

#include "arq.h"

namespace fleetveil {

class Roadside {
  public:
    Roadside(const Job& job, Medium& medium)
        : job_(job),
          medium_(medium),
          arq_(job.settings, medium),
          interval_s_(job.settings["beacon_interval_s"]),
          reach_m_(job.settings["reach_m"]),
          window_mask_((uint64_t{1} << int(job.settings["contact_window_beacons"])) - 1),
          beacons_needed_(job.settings["contact_beacons"]),
          watch_everyone_(job.settings["record_contacts"] || job.settings["all_listen"]),
          vehicles_(job.trajectories.vehicles),
          received_(job.messages.size()),
          undelivered_(job.messages.size()) {
        for (size_t at = 0; at < job.messages.size(); ++at) {
            vehicles_[job.messages[at].vehicle].pending.push_back(at);
        }
        medium.on_frame = [this](int node, const Frame& frame) {
            if (frame.type == Frame::kBeacon) vehicles_[node].heard |= 1;
            else arq_.Receive(node, frame);
        };
        arq_.on_delivered = [this](Bytes object) { Deliver(std::move(object)); };
        arq_.on_finished = [this] { Finish(); };
    }

    // Simulates the drive, then writes attempts, contacts and each delivered object.
    void Run() {
        medium_.After(0, [this] { Beacon(0); });
        medium_.Run();
        for (size_t vehicle = 0; vehicle < vehicles_.size(); ++vehicle) SetContact(vehicle, false);
        CloseAirtime();
        Write(attempts_);
        Write(contacts_);
        for (size_t at = 0; at < received_.size(); ++at) {
            // An object that came out as it went in need not cross the pipe again.
            const bool intact = received_[at] == job_.payloads[job_.messages[at].payload];
            Write(Bytes{received_[at].has_value(), intact});
            if (received_[at] && !intact) Write(*received_[at]);
        }
    }

  private:
    struct Vehicle {
        uint64_t heard = 0;  // A bit for each beacon, the latest lowest.
        double contact_since_s = NAN;
        bool queued = false;
        std::vector<int> pending;
    };
    struct Attempt {
        double message, start_s, end_s, distance_m, latency_s, airtime_s;
    };
    struct Contact {
        double vehicle, start_s, end_s;
    };

    void Beacon(int tick) {
        // The second in which a vehicle comes within reach is known ahead, to within its travel in it.
        if (const int second = medium_.Now(); second != nearby_second_) FindNearby(second);
        listeners_.clear();
        for (const int vehicle : watched_) {
            vehicles_[vehicle].heard <<= 1;
            const bool wanted = watch_everyone_ || !vehicles_[vehicle].pending.empty();
            if (wanted && job_.trajectories.Distance(vehicle, medium_.Now()) <= reach_m_) {
                listeners_.push_back(vehicle);
            }
        }
        medium_.Beacon(listeners_);
        // The queue is served just after the beacon, when knowledge of contacts is freshest.
        medium_.After(interval_s_ / 10, [this] { Serve(); });
        const double next_s = (tick + 1) * interval_s_;
        if (next_s < job_.trajectories.Seconds() && (undelivered_ > 0 || watch_everyone_)) {
            medium_.After(next_s - medium_.Now(), [this, tick] { Beacon(tick + 1); });
        }
    }

    void FindNearby(int second) {
        constexpr double kOneSecondOfTravel_m = 100;
        nearby_second_ = second;
        watched_.clear();
        for (size_t vehicle = 0; vehicle < vehicles_.size(); ++vehicle) {
            const Vehicle& state = vehicles_[vehicle];
            const bool fading_out = (state.heard & window_mask_) || !std::isnan(state.contact_since_s);
            const bool wanted = watch_everyone_ || !state.pending.empty();
            if (fading_out ||
                (wanted && job_.trajectories.Distance(vehicle, second) <= reach_m_ + kOneSecondOfTravel_m)) {
                watched_.push_back(vehicle);
            }
        }
    }

    void Serve() {
        for (const int vehicle : watched_) {
            Vehicle& state = vehicles_[vehicle];
            const bool contact = std::popcount(state.heard & window_mask_) >= beacons_needed_;
            SetContact(vehicle, contact);
            if (state.queued && !contact) {
                std::erase(queue_, vehicle);
                state.queued = false;
            } else if (contact && !state.queued && active_ != vehicle && NextMessage(vehicle)) {
                queue_.push_back(vehicle);
                state.queued = true;
            }
        }
        if (active_ || queue_.empty()) return;
        const int vehicle = queue_.front(), at = *NextMessage(vehicle);
        queue_.pop_front();
        vehicles_[vehicle].queued = false;
        active_ = vehicle;
        CloseAirtime();
        const double now_s = medium_.Now();
        attempts_.push_back({double(at), now_s, NAN, job_.trajectories.Distance(vehicle, now_s), NAN, 0});
        arq_.Start(vehicle, job_.messages[at].uplink, job_.payloads[job_.messages[at].payload]);
    }

    std::optional<int> NextMessage(int vehicle) const {
        const auto arrived = [this](int at) { return received_[at].has_value(); };
        for (const int at : vehicles_[vehicle].pending) {
            if (std::ranges::all_of(job_.messages[at].waits_for, arrived)) return at;
        }
        return std::nullopt;
    }

    void Deliver(Bytes object) {
        Attempt& attempt = attempts_.back();
        attempt.latency_s = medium_.Now() - attempt.start_s;
        received_[int(attempt.message)] = std::move(object);
        std::erase(vehicles_[*active_].pending, int(attempt.message));
        --undelivered_;
    }

    void Finish() {
        attempts_.back().end_s = medium_.Now();
        active_.reset();
    }

    // Frames still in a MAC's queue when an attempt ends are that attempt's too.
    void CloseAirtime() {
        if (!attempts_.empty()) attempts_.back().airtime_s = medium_.airtime_s - charged_s_;
        charged_s_ = medium_.airtime_s;
    }

    void SetContact(int vehicle, bool contact) {
        double& since_s = vehicles_[vehicle].contact_since_s;
        if (contact == !std::isnan(since_s)) return;
        if (!contact && watch_everyone_) contacts_.push_back({double(vehicle), since_s, medium_.Now()});
        since_s = contact ? medium_.Now() : NAN;
    }

    const Job& job_;
    Medium& medium_;
    Arq arq_;
    const double interval_s_, reach_m_;
    const uint64_t window_mask_;
    const int beacons_needed_;
    const bool watch_everyone_;

    std::vector<Vehicle> vehicles_;
    std::vector<int> watched_, listeners_;
    int nearby_second_ = -1;
    std::deque<int> queue_;
    std::optional<int> active_;
    std::vector<std::optional<Bytes>> received_;
    int undelivered_;
    double charged_s_ = 0;
    std::vector<Attempt> attempts_;
    std::vector<Contact> contacts_;
};

}  // namespace fleetveil
