// One drive, or one survey, on ns-3.
#include "ns3_medium.h"
#include "roadside.h"
#include "survey.h"

int main(int argc, char** argv) {
    using namespace fleetveil;
    const Job job(argc, argv);
    Ns3Medium medium(job);
    if (job.settings["survey_beacons"] > 0) Survey(job, medium).Run();
    else Roadside(job, medium).Run();
    // Taking ns-3's objects apart one by one would only cost time.
    std::fflush(stdout);
    std::_Exit(0);
}
