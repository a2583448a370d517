// One drive with every frame's fate drawn from ns-3's traces. It needs no ns-3.
#include <queue>
#include <random>

#include "roadside.h"
#include "survey.h"

namespace fleetveil {

class TraceMedium : public Medium {
  public:
    // The traces come in the survey's order: by distance, then by size with polls last, equally many of each.
    explicit TraceMedium(const Job& job)
        : paths_(job.trajectories),
          beacons_(Read<BeaconTrace>()),
          frames_(Read<FrameTrace>()),
          random_(uint64_t(job.settings["seed"])),
          free_at_s_(job.trajectories.vehicles + 1) {
        for (const BeaconTrace& beacon : beacons_) distances_m_.push_back(beacon.distance_m);
        for (size_t at = 0; at < frames_.size() / beacons_.size(); ++at) {
            if (sizes_.empty() || sizes_.back() != frames_[at].payload_bytes) {
                sizes_.push_back(frames_[at].payload_bytes);
            }
        }
        frames_a_rung_ = frames_.size() / beacons_.size() / (sizes_.size() + 1);
    }

    double Now() const override { return now_s_; }

    void After(double delay_s, Action action) override {
        events_.push_back({now_s_ + delay_s, scheduled_++, std::move(action)});
        std::ranges::push_heap(events_, Later);
    }

    void Run() override {
        while (!events_.empty()) {
            std::ranges::pop_heap(events_, Later);
            const Event event = std::move(events_.back());
            events_.pop_back();
            now_s_ = event.time_s;
            event.action();
        }
    }

    void Send(int from, int to, Frame frame, Action done) override {
        if (frame.payload.size() > sizes_.back()) Fail("the traces cover no frame this large");
        const double distance_m = paths_.Distance(from == kRsu ? to : from, now_s_);
        const FrameTrace trace = Draw(frame, distance_m);
        const double wait_s = std::max(free_at_s_[from + 1] - now_s_, 0.0);
        free_at_s_[from + 1] = now_s_ + wait_s + trace.done_s;
        airtime_s += trace.airtime_s;
        if (!std::isnan(trace.delivered_s) && distance_m <= distances_m_.back()) {
            After(wait_s + trace.delivered_s, [this, to, trace, frame = std::move(frame)] {
                answering_ = std::isnan(trace.answer_done_s) ? nullptr : &trace;
                on_frame(to, frame);
                answering_ = nullptr;
            });
        }
        After(wait_s + trace.done_s, std::move(done));
    }

    void Beacon(const std::vector<int>& listeners) override {
        std::vector<int> heard;
        for (const int vehicle : listeners) {
            const size_t rung = Rung(distances_m_, paths_.Distance(vehicle, now_s_));
            if (Uniform() < beacons_[rung].heard_rate) heard.push_back(vehicle);
        }
        if (heard.empty()) return;
        // It waits in the RSU's queue like any frame.
        After(std::max(free_at_s_[kRsu + 1] - now_s_, 0.0), [this, heard = std::move(heard)] {
            for (const int vehicle : heard) on_frame(vehicle, {.type = Frame::kBeacon});
        });
    }

  private:
    struct Event {
        double time_s;
        uint64_t order;
        Action action;
    };

    static bool Later(const Event& a, const Event& b) {
        return std::tie(a.time_s, a.order) > std::tie(b.time_s, b.order);
    }

    FrameTrace Draw(const Frame& frame, double distance_m) {
        if (answering_ && frame.type == Frame::kAck) {
            return {distance_m, 0, answering_->answer_delivered_s, answering_->answer_done_s, 0};
        }
        size_t size = Rung(sizes_, frame.payload.size());
        if (size == sizes_.size() - 1 && frame.flags & Frame::kPoll) ++size;
        const size_t rung = Rung(distances_m_, distance_m) * (sizes_.size() + 1) + size;
        return frames_[rung * frames_a_rung_ + random_() % frames_a_rung_];
    }

    double Uniform() { return (random_() >> 11) * 0x1p-53; }

    // One of the two rungs around a value, the nearer the likelier: linear interpolation on average.
    size_t Rung(const std::vector<double>& ladder, double value) {
        if (value <= ladder.front()) return 0;
        if (value >= ladder.back()) return ladder.size() - 1;
        const size_t above = std::ranges::upper_bound(ladder, value) - ladder.begin();
        return above - (Uniform() * (ladder[above] - ladder[above - 1]) < ladder[above] - value);
    }

    const Trajectories& paths_;
    const std::vector<BeaconTrace> beacons_;
    const std::vector<FrameTrace> frames_;
    std::vector<double> distances_m_, sizes_;
    size_t frames_a_rung_ = 0;
    const FrameTrace* answering_ = nullptr;  // The poll that is being delivered.
    std::mt19937_64 random_;
    std::vector<double> free_at_s_;  // When each node's MAC will have emptied its queue.
    std::vector<Event> events_;
    uint64_t scheduled_ = 0;
    double now_s_ = 0;
};

}  // namespace fleetveil

int main(int argc, char** argv) {
    using namespace fleetveil;
    const Job job(argc, argv);
    TraceMedium medium(job);
    Roadside(job, medium).Run();
}
